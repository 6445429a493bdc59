/** One line of statistics about a whole tensor. */

import { button, html } from "../dom";
import { brief, count } from "../numbers";
import { fact } from "../pieces";
import type { Summary } from "../transport";
import { histogram } from "./histogram";

export function statisticsLine(summary: Summary, goTo: (index: number[]) => void): HTMLElement {
  const measures = (["min", "max", "mean", "std"] as const).map((name) => {
    const value = summary[name];
    return value !== null && fact(name, brief(value));
  });
  const found = [
    summary.nans > 0 && `× ${count(summary.nans)} NaN`,
    summary.infs > 0 && `▲ ${count(summary.infs)} Inf`,
  ].filter(Boolean);
  const first = summary.first_non_finite;
  return html(
    "div",
    { class: "wb-facts" },
    ...measures,
    summary.zeros > 0 && fact("zeros", count(summary.zeros)),
    histogram(summary),
    first !== null &&
      button({ class: "wb-alarm", title: "Go to the first" }, () => goTo(first), found.join("  ")),
  );
}
