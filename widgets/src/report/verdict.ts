/** A verdict as a sign and a word, so that it does not rest on colour. */

import { html } from "../dom";
import type { Verdict } from "../scene";

const SIGNS: Record<Verdict, string> = {
  pass: "✓",
  fail: "✗",
  inconclusive: "?",
  unavailable: "–",
};

export function verdictLabel(verdict: Verdict): HTMLElement {
  return html("span", { class: `wb-verdict wb-${verdict}` }, `${SIGNS[verdict]} ${verdict}`);
}
