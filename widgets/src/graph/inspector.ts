/** Everything about one node: its rule, its line of code, what it saved, and its gradient. */

import { button, html, type Child } from "../dom";
import { count, shapeText } from "../numbers";
import type { GraphNode, GraphScene, Held, TensorRef } from "../scene";
import { heatmap } from "../tensor/heatmap";
import { fact } from "../tensor/statistics";
import type { Transport } from "../transport";

const MOST_SHARERS_NAMED = 4;

export interface Inspection {
  scene: GraphScene;
  position: number;
  transport: Transport;
  signal: AbortSignal;
  choose: (node: number | null) => void;
}

const faint = (text: string): HTMLElement => html("p", { class: "wb-faint" }, text);

function card(name: string, tensor: TensorRef, aside: Child, inspection: Inspection): HTMLElement {
  const kind = html("span", { class: "wb-faint" }, `${shapeText(tensor.shape)} ${tensor.dtype}`);
  return html(
    "section",
    { class: "wb-card", "data-tensor": name },
    html("header", {}, html("strong", {}, name), kind, aside),
    tensor.released
      ? faint("Released by backward(): only the shape is left.")
      : heatmap([{ name, tensor }], inspection.transport, inspection.signal),
  );
}

function memory(held: Held, { scene, position, choose }: Inspection): Child {
  const storage = scene.storages[held.storage ?? -1];
  if (!storage) return null;
  const others = storage.holders.filter(
    ({ node, name }) => node !== position || name !== held.name,
  );
  const links = others.slice(0, MOST_SHARERS_NAMED).flatMap(({ node, name }, at) => {
    const { title, value } = scene.nodes[node] ?? {};
    const link = button(
      { class: "wb-link" },
      () => choose(node),
      `${title ?? ""}${value ? "" : `.${name}`}`,
    );
    return [at === 0 ? ", shared with " : ", ", link];
  });
  const unnamed = others.length - MOST_SHARERS_NAMED;
  return html(
    "span",
    { class: "wb-memory" },
    storage.size,
    ...links,
    unnamed > 0 && ` and ${count(unnamed)} more`,
  );
}

function gradients(node: GraphNode, inspection: Inspection): HTMLElement[] {
  if (node.cut_off)
    return [faint("Not known: it depends on saved values that backward() released.")];
  const hasSeveral = node.grads.length > 1;
  return node.grads.map((tensor, output) => {
    // Subscript digits, as in the formulas.
    const subscript = String(output).replace(/\d/g, (digit) => "₀₁₂₃₄₅₆₇₈₉".charAt(Number(digit)));
    const name = hasSeveral ? `g${subscript}` : "g";
    if (tensor) return card(name, tensor, null, inspection);
    return faint(
      hasSeveral ? `No gradient arrives for output ${output}.` : "No gradient arrives here.",
    );
  });
}

export function inspector(node: GraphNode, inspection: Inspection): Child[] {
  const held = (each: Held): HTMLElement =>
    card(each.name, each.tensor, memory(each, inspection), inspection);
  const { value, saved, source, settings } = node;
  const kind = [value && node.name, node.device, node.dtype].filter(Boolean).join(" · ");
  return [
    html(
      "header",
      { class: "wb-node-header" },
      html("h3", {}, node.title),
      html("span", { class: "wb-faint" }, kind),
      button({ class: "wb-link" }, () => inspection.choose(null), "All saved tensors"),
    ),
    html(
      "div",
      { class: "wb-source" },
      html("code", {}, source.text),
      html("span", { class: "wb-faint" }, value ? `first used at ${source.place}` : source.place),
    ),
    node.formula !== "" && html("div", { class: "wb-formula" }, node.formula),
    settings.length > 0 &&
      html("div", { class: "wb-facts wb-settings" }, ...settings.map((each) => fact(...each))),
    html("h4", {}, value ? "The leaf" : "Saved for backward"),
    ...(value
      ? [held(value)]
      : saved.length > 0
        ? saved.map(held)
        : [faint("Nothing: this rule reads no tensor but g.")]),
    html("h4", {}, "Gradient arriving"),
    ...gradients(node, inspection),
  ];
}
