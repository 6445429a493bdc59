/** Where an arrow key leads in the graph. */

import type { Drawing } from "../scene";

/**
 * Up and down go to the nearest box of the next level, and left and right stay on one level, so
 * every box can be reached. With nowhere to go, it is `from` again.
 */
export function neighbour(drawing: Drawing, from: number, x: number, y: number): number {
  const { boxes } = drawing;
  const start = boxes[from];
  if (!start) return from;
  let [nearest, least] = [from, Infinity];
  boxes.forEach((box, position) => {
    const [across, down] = [box.x - start.x, box.y - start.y];
    const isAhead = y === 0 ? Math.abs(down) < 1 && across * x > 0 : down * y >= 1;
    // The next level comes first, however far to the side its boxes are.
    const distance = Math.round(Math.abs(down)) * drawing.width + Math.abs(across);
    if (isAhead && distance < least) [nearest, least] = [position, distance];
  });
  return nearest;
}
