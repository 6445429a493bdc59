/** Which folds are open, with a way back out of each. */

import { button, html, type Child } from "../dom";
import type { Drawing } from "../scene";

const UNFOLDED = "all";

export function trail(
  drawing: Drawing,
  canUnfold: boolean,
  open: (outline: string) => void,
): Child[] {
  const link = (title: string, outline: string): HTMLElement =>
    button({ class: "wb-link" }, () => open(outline), title);
  if (drawing.outline === UNFOLDED) return [link("Fold again", "")];
  if (drawing.outline === "")
    return canUnfold && drawing.boxes.some(({ fold }) => fold)
      ? [link("Unfold all", UNFOLDED)]
      : [];
  return [
    link("Overview", ""),
    ...drawing.trail.flatMap(({ title, outline }, at) => [
      html("span", { class: "wb-faint" }, "›"),
      at === drawing.trail.length - 1 ? html("strong", {}, title) : link(title, outline),
    ]),
  ];
}
