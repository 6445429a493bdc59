/** One cell of the report, opened: the two gradients, their difference, and the ladder of steps. */

import { html, setChildren, type Child } from "../dom";
import { count, scientific, sizeOf } from "../numbers";
import { fact, faint } from "../pieces";
import type { Comparison, Row } from "../scene";
import { heatmap } from "../tensor/heatmap";
import type { Transport } from "../transport";
import { describe } from "./grid";
import { ladderChart } from "./ladder";
import { verdictLabel } from "./verdict";

function chooser(
  name: string,
  options: string[],
  chosen: number,
): [HTMLSelectElement, HTMLElement] {
  const select = html(
    "select",
    { "aria-label": name },
    ...options.map((text) => html("option", {}, text)),
  );
  select.selectedIndex = Math.max(chosen, 0);
  return [select, fact(name, options.length > 1 ? select : (options[0] ?? ""))];
}

function measures({ error, resolution, measured, analytic }: Comparison): HTMLElement {
  const size = sizeOf(analytic.shape);
  return html(
    "div",
    { class: "wb-facts" },
    error !== null && fact("relative error", scientific(error)),
    resolution !== null && fact("smallest error that would fail", scientific(resolution)),
    fact(
      "elements measured one by one",
      measured === size ? `all ${count(size)}` : `${count(measured)} of ${count(size)}`,
    ),
  );
}

function sideBySide(
  comparison: Comparison,
  transport: Transport,
  signal: AbortSignal,
): HTMLElement {
  if (comparison.measured === 0) {
    return html(
      "div",
      {},
      faint("It was checked along random directions that move all of its elements at once."),
      heatmap([{ name: "analytic", tensor: comparison.analytic }], transport, signal),
    );
  }
  return heatmap(
    [
      { name: "analytic", tensor: comparison.analytic, scale: "gradient" },
      { name: "numeric", tensor: comparison.numeric, scale: "gradient" },
      { name: "difference", tensor: comparison.difference },
      { name: "error bar", tensor: comparison.error_bar, readoutOnly: true },
    ],
    transport,
    signal,
    comparison.largest_difference,
  );
}

export function detail(row: Row, transport: Transport, signal: AbortSignal): Child[] {
  const heading = [
    html(
      "header",
      { class: "wb-node-header" },
      html("h3", {}, describe(row)),
      verdictLabel(row.verdict),
    ),
    ...row.remarks.map((remark) => html("p", {}, remark)),
  ];
  const { references } = row;
  const decider = references.find(({ decided }) => decided) ?? references[0];
  if (!decider) return heading;

  const [input, inputChooser] = chooser(
    "gradient for",
    decider.comparisons.map(({ name, verdict }, _, all) =>
      all.length > 1 && verdict !== row.verdict ? `${name} (${verdict})` : name,
    ),
    decider.comparisons.findIndex(({ worst }) => worst),
  );
  const [reference, referenceChooser] = chooser(
    "finite differences on",
    references.map(({ name, decided }) =>
      decided && references.length > 1 ? `${name} (decided)` : name,
    ),
    references.indexOf(decider),
  );
  const choosers = html("div", { class: "wb-facts" }, inputChooser, referenceChooser);
  const body = html("div");
  let shown = new AbortController();
  signal.addEventListener("abort", () => shown.abort());

  const draw = (): void => {
    shown.abort();
    shown = new AbortController();
    const at = input.selectedIndex;
    const comparison = references[reference.selectedIndex]?.comparisons[at];
    if (!comparison) return;
    const series = references.map(({ name, comparisons }) => ({
      name,
      ladder: comparisons[at]?.ladder ?? [],
    }));
    setChildren(
      body,
      measures(comparison),
      sideBySide(comparison, transport, shown.signal),
      html("h4", {}, "Error against step size"),
      ladderChart(series),
    );
  };
  choosers.addEventListener("change", draw);
  draw();
  return [...heading, choosers, body];
}
