/** A node's rule, typeset. workbench/recording/formula.py turns the docstring into these trees. */

import { html } from "../dom";
import type { FormulaLine, GraphNode, MathTree } from "../scene";

const MATHML = "http://www.w3.org/1998/Math/MathML";

function build(tree: MathTree | string): Element | string {
  if (typeof tree === "string") return tree;
  const [tag, ...children] = tree;
  const element = document.createElementNS(MATHML, tag);
  if (tag === "mspace") element.setAttribute("width", "0.3em");
  element.append(...children.map(build));
  // Left alone, a browser enlarges brackets even around x², and spaces −g as it would a − g.
  const isTall = element.querySelector("mfrac") !== null;
  for (const operator of element.querySelectorAll(":scope > mo")) {
    operator.setAttribute("stretchy", String(isTall));
    const before = operator.previousElementSibling;
    if (operator.textContent === "−" && before?.localName === "mo")
      for (const side of ["lspace", "rspace"]) operator.setAttribute(side, "0");
  }
  return element;
}

export function formula(node: GraphNode): HTMLElement | null {
  if (node.typeset.length === 0) return null;
  const general = (line: FormulaLine): HTMLElement => html("div", {}, ...line.map(build));
  const filledIn = (line: FormulaLine): HTMLElement =>
    html(
      "div",
      { class: "wb-filled-in" },
      html("span", { class: "wb-this-call" }, "in this call"),
      ...line.map(build),
    );
  return html(
    "div",
    { class: "wb-formula", title: node.formula },
    ...node.typeset.map(general),
    ...node.filled_in.map(filledIn),
  );
}
