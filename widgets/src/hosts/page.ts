/** The host in an exported HTML file, whose other half is workbench/views/export.py. */

import { mount } from "../mount";
import type { Scene } from "../scene";
import { embeddedTransport, type Embedded } from "./embedded";
import "./page.css";

const text = document.getElementById("contents")?.textContent ?? "";
const contents = JSON.parse(text) as Embedded & { scene: Scene };
const parent = document.querySelector("main") ?? document.body;
mount(parent, embeddedTransport(contents), new AbortController().signal)(contents.scene);

// A report's controls would run the check again. Here they only show its settings.
for (const input of parent.querySelectorAll<HTMLInputElement>(".wb-controls input")) {
  input.disabled = true;
}
