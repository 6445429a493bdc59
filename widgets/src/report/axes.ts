/** The grid lines, ticks and titles of a chart. */

import { svg } from "../dom";

export interface Axis {
  title: string;
  ticks: number[];
  tickText: (value: number) => string;
  /** From a value to its place in the drawing. */
  scale: { (value: number): number; range(): number[] };
}

export function axes(x: Axis, y: Axis): SVGElement {
  const [left = 0, right = 0] = x.scale.range();
  const [bottom = 0, top = 0] = y.scale.range();
  const columns = x.ticks.flatMap((tick) => {
    const at = x.scale(tick);
    return [
      svg("line", { x1: at, x2: at, y1: top, y2: bottom }),
      svg("text", { x: at, y: bottom + 15, "text-anchor": "middle" }, x.tickText(tick)),
    ];
  });
  const rows = y.ticks.flatMap((tick) => {
    const at = y.scale(tick);
    return [
      svg("line", { x1: left, x2: right, y1: at, y2: at }),
      svg("text", { x: left - 6, y: at + 4, "text-anchor": "end" }, y.tickText(tick)),
    ];
  });
  const upright = `translate(11 ${(top + bottom) / 2}) rotate(-90)`;
  return svg(
    "g",
    { class: "wb-axes" },
    ...columns,
    ...rows,
    svg("text", { x: (left + right) / 2, y: bottom + 33, "text-anchor": "middle" }, x.title),
    svg("text", { transform: upright, "text-anchor": "middle" }, y.title),
  );
}
