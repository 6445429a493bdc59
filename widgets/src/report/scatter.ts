/** What was found against what was expected. Right values lie on the diagonal. */

import { scaleLinear } from "d3-scale";

import { html, svg } from "../dom";
import { brief } from "../numbers";
import type { Scatter } from "../scene";
import { axes, type Axis } from "./axes";

const [WIDTH, HEIGHT] = [330, 220];
const [LEFT, RIGHT, TOP, BOTTOM] = [70, WIDTH - 22, 8, HEIGHT - 38];

function linearAxis(title: string, values: number[], range: [number, number]): Axis {
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const margin = (high - low) / 16 || 1;
  const scale = scaleLinear([low - margin, high + margin], range);
  return { title, ticks: scale.ticks(4), tickText: brief, scale };
}

function key(className: string, text: string): HTMLElement {
  const sample = svg("line", { class: className, x1: 0, x2: 22, y1: 5, y2: 5 });
  return html("span", {}, svg("svg", { width: 22, height: 10 }, sample), ` ${text}`);
}

export function scatterPlot({ points, slope, axes: titles, caption }: Scatter): HTMLElement {
  const expected = points.map(([value]) => value);
  const ends = [Math.min(0, ...expected), Math.max(0, ...expected)] as const;
  const x = linearAxis(titles[0], expected, [LEFT, RIGHT]);
  const heights = [...points.flat(), ...ends.map((end) => end * (slope ?? 1))];
  const y = linearAxis(titles[1], heights, [BOTTOM, TOP]);
  const line = (className: string, rise: number): SVGElement =>
    svg("line", {
      class: className,
      x1: x.scale(ends[0]),
      y1: y.scale(ends[0] * rise),
      x2: x.scale(ends[1]),
      y2: y.scale(ends[1] * rise),
    });

  const plot = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": caption },
    axes(x, y),
    line("wb-diagonal", 1),
    slope !== null && line("wb-fit", slope),
    ...points.map(([across, up]) =>
      svg(
        "circle",
        { cx: x.scale(across), cy: y.scale(up), r: 3 },
        svg("title", {}, `${x.title} ${brief(across)}, ${y.title} ${brief(up)}`),
      ),
    ),
  );
  const keys = html(
    "figcaption",
    { class: "wb-facts wb-small" },
    key("wb-diagonal", "if right"),
    slope !== null && key("wb-fit", `slope ${brief(slope)}`),
  );
  return html("figure", { class: "wb-scatter" }, plot, keys);
}
