/** The graph, and beside it the node that is chosen. */

import { html, setChildren } from "../dom";
import type { GraphNode, GraphScene } from "../scene";
import type { Transport } from "../transport";
import { Canvas } from "./canvas";
import { inspector } from "./inspector";
import { ledger } from "./ledger";

function sharersOf({ saved, value }: GraphNode, { storages }: GraphScene): Set<number> {
  const holders = (value ? [value] : saved).flatMap(
    ({ storage }) => storages[storage ?? -1]?.holders ?? [],
  );
  return new Set(holders.map(({ node }) => node));
}

/** Another view may hold one of these: its presenter gets the scene from `_embed`. */
export function graphView(
  scene: GraphScene,
  transport: Transport,
  signal: AbortSignal,
): HTMLElement {
  const side = html("div", { class: "wb-inspector", tabindex: -1 });
  const canvas = new Canvas(scene, choose, signal);
  let shown = new AbortController();
  signal.addEventListener("abort", () => shown.abort());

  function choose(position: number | null): void {
    shown.abort();
    shown = new AbortController();
    // A link that is about to be replaced would otherwise drop the focus out of the view.
    if (side.contains(document.activeElement)) side.focus({ preventScroll: true });
    const node = scene.nodes[position ?? -1];
    canvas.mark(position, node ? sharersOf(node, scene) : new Set());
    if (node && position !== null) {
      setChildren(
        side,
        ...inspector(node, { scene, position, transport, signal: shown.signal, choose }),
      );
    } else {
      setChildren(side, ...ledger(scene, choose));
    }
    side.scrollTop = 0;
  }

  choose(null);
  return html(
    "div",
    { class: "wb-graph" },
    html(
      "header",
      { class: "wb-bar" },
      html("strong", {}, scene.title),
      html("span", { class: "wb-faint" }, scene.headline),
    ),
    ...scene.notes.map((note) => html("p", { class: "wb-note" }, note)),
    html("div", { class: "wb-split" }, canvas.element, side),
  );
}
