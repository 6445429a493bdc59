/** The gradients that arrive at a node and leave it, and how they add up where a value is reused. */

import type { Child } from "../dom";
import { count } from "../numbers";
import { faint } from "../pieces";
import type { Arriving, GraphNode, Leaving } from "../scene";
import type { PanelSpec } from "../tensor/panel";
import { aside, card, link, type Inspection } from "./cards";

const MOST_TERMS_DRAWN = 3;

/** Each is named after its sender, with a number if another has the same name. */
function termPanels(terms: Arriving["terms"]): PanelSpec[] {
  return terms.map(({ from, tensor }, at) => {
    const sender = from?.title ?? "start";
    const isAlone = terms.filter((each) => each.from?.title === from?.title).length === 1;
    return { name: isAlone ? sender : `${sender} ${at + 1}`, tensor };
  });
}

function sumCard(
  name: string,
  { tensor, terms, term_count }: Arriving,
  inspection: Inspection,
): Child {
  if (!tensor) return faint(`No gradient arrives as ${name}.`);
  const senders = terms.flatMap(({ from }, at) => [
    at > 0 && " + ",
    from ? link(from, inspection) : "the start of backward",
  ]);
  const unnamed = term_count - terms.length;
  const remark =
    term_count > 0 &&
    aside(
      term_count > 1 ? "the sum from " : "from ",
      ...senders,
      unnamed > 0 && ` + ${count(unnamed)} more`,
    );
  const drawn = term_count > 1 && term_count <= MOST_TERMS_DRAWN ? terms : [];
  const [first, ...rest] = [...termPanels(drawn), { name, tensor }];
  return card(name, [first, ...rest], remark, inspection);
}

export function arriving(node: GraphNode, inspection: Inspection): Child[] {
  if (node.cut_off) return [faint("Not known: it depends on saved values that were released.")];
  return node.arriving.map((each, output) => {
    // Subscript digits, as in the formulas.
    const subscript = String(output).replace(/\d/g, (digit) => "₀₁₂₃₄₅₆₇₈₉".charAt(Number(digit)));
    return sumCard(node.arriving.length > 1 ? `g${subscript}` : "g", each, inspection);
  });
}

export function leaving(each: Leaving, inspection: Inspection): Child {
  const { input, to, tensor, term, term_count, so_far } = each;
  if (!tensor) return faint(`None is known for ${input}.`);
  const name = `∂L/∂${input}`;
  const share = term_count > 1 && `term ${count(term)} of ${count(term_count)} in the sum `;
  const sum = so_far
    ? [{ name: term === term_count ? "whole sum" : "sum so far", tensor: so_far }]
    : [];
  const remark = aside(share, share ? "at " : "to ", link(to, inspection));
  return card(name, [{ name: so_far ? "this term" : name, tensor }, ...sum], remark, inspection);
}
