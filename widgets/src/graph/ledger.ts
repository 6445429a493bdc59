/** What stands beside the graph until a node is chosen: a list of everything that was saved. */

import { button, html, type Child } from "../dom";
import { count, shapeText } from "../numbers";
import type { GraphScene } from "../scene";

const MOST_LISTED = 200;

export function ledger(scene: GraphScene, choose: (node: number) => void): Child[] {
  const counted = new Set<number>();
  const entries = scene.nodes.flatMap((node, position) =>
    node.saved.map((held, at) => ({ node, position, held, at })),
  );
  const rows = entries.slice(0, MOST_LISTED).map(({ node, position, held, at }) => {
    let size = "released";
    if (held.storage !== null) {
      size = counted.has(held.storage) ? "shared" : (scene.storages[held.storage]?.size ?? "");
      counted.add(held.storage);
    }
    const link = at === 0 && button({ class: "wb-link" }, () => choose(position), node.title);
    const cells = [link, held.name, shapeText(held.tensor.shape), size];
    return html(
      "tr",
      { class: at === 0 ? "wb-first" : undefined },
      ...cells.map((cell) => html("td", {}, cell)),
    );
  });
  const headings = ["node", "saves", "shape", "memory"].map((text) =>
    html("th", { scope: "col" }, text),
  );
  const unlisted = entries.length - rows.length;
  return [
    html("header", { class: "wb-node-header" }, html("h3", {}, "Saved for backward")),
    html(
      "p",
      {},
      "Click a node to see its rule, the values that it saved and the gradient that reaches it.",
    ),
    rows.length > 0
      ? html("table", { class: "wb-ledger" }, html("tr", {}, ...headings), ...rows)
      : html("p", { class: "wb-faint" }, "No rule in this graph needs a saved tensor."),
    unlisted > 0 && html("p", { class: "wb-faint" }, `And ${count(unlisted)} more.`),
    html(
      "p",
      { class: "wb-faint wb-small wb-help" },
      "Arrows show the forward pass, and gradients flow against them. Drag to pan. After a click " +
        "in the graph, the wheel zooms and the arrow keys move from node to node.",
    ),
  ];
}
