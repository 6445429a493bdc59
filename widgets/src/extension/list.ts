/** The rows of the side panel. */

import { button, html } from "../dom";
import type { Variable } from "./kernel";

const HEADINGS: Record<Variable["group"], string> = {
  recordings: "Recordings",
  reports: "Reports",
  models: "Models",
  tensors: "Tensors",
};
const SIGNS: Record<string, string> = { pass: "✓ ", fail: "✗ ", inconclusive: "? " };

function row({ name, mark, detail }: Variable, open: (name: string) => void): HTMLElement {
  return html(
    "li",
    {},
    button(
      { class: "wb-variable", "data-name": name, title: `Open ${name}` },
      () => open(name),
      html("strong", {}, name),
      html("span", { class: "wb-variable-mark", "data-mark": mark }, SIGNS[mark] ?? null, mark),
      html("span", { class: "wb-variable-detail" }, detail),
    ),
  );
}

export function sections(variables: Variable[], open: (name: string) => void): HTMLElement[] {
  return Object.entries(HEADINGS).flatMap(([group, heading]) => {
    const rows = variables.filter((each) => each.group === group).map((each) => row(each, open));
    if (rows.length === 0) return [];
    const title = html("h3", {}, heading, html("span", {}, String(rows.length)));
    return html("section", { "aria-label": heading }, title, html("ul", {}, ...rows));
  });
}

/** The up and down arrows move the focus through `parent`'s filter and rows. */
export function moveFocus(parent: HTMLElement, event: KeyboardEvent): void {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (step === undefined) return;
  event.preventDefault();
  const stops = [...parent.querySelectorAll<HTMLElement>("input, .wb-variable")];
  stops[stops.indexOf(event.target as HTMLElement) + step]?.focus();
}
