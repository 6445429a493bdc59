/** The memory that saved tensors hold, through the forward pass and then the backward pass. */

import { html, svg } from "../dom";
import type { GraphScene } from "../scene";

export class MemoryChart {
  readonly element: HTMLElement;
  private readonly now = svg("line", { class: "wb-now", y1: 0, y2: 1 });

  constructor({ bytes, peak, has_checkpoints }: GraphScene["memory"]) {
    const most = Math.max(...bytes, 1);
    const stairs = bytes.map((size, at) => `V${1 - size / most}H${(at + 1) / bytes.length}`);
    const label = `Saved memory through forward and backward. Its peak is ${peak}.`;
    const title = has_checkpoints
      ? `${label} It rises in backward where a checkpoint recomputes.`
      : label;
    this.element = html(
      "figure",
      { class: "wb-memory-chart", title },
      html("figcaption", {}, "saved memory", html("br"), `peak ${peak}`),
      svg(
        "svg",
        { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": label },
        svg("path", { d: `M0 1${stairs.join("")}V1Z` }),
        svg("line", { x1: 0.5, x2: 0.5, y1: 0, y2: 1 }),
        this.now,
      ),
      html("span", {}, "forward"),
      html("span", {}, "backward"),
    );
  }

  /** `fraction` is how much of the backward pass is done. */
  point(fraction: number): void {
    for (const end of ["x1", "x2"]) this.now.setAttribute(end, String((1 + fraction) / 2));
  }
}
