/** What was found against what was expected. Right values lie on the diagonal. */

import { scaleLinear } from "d3-scale";

import { html, svg } from "../dom";
import { brief } from "../numbers";
import type { Scatter } from "../scene";

const [WIDTH, HEIGHT] = [330, 220];
const [LEFT, RIGHT, TOP, BOTTOM] = [70, WIDTH - 22, 8, HEIGHT - 38];

function axis(values: number[], range: [number, number]): ReturnType<typeof scaleLinear<number>> {
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const margin = (high - low) / 16 || 1;
  return scaleLinear([low - margin, high + margin], range);
}

function key(className: string, text: string): HTMLElement {
  const sample = svg("line", { class: className, x1: 0, x2: 22, y1: 5, y2: 5 });
  return html("span", {}, svg("svg", { width: 22, height: 10 }, sample), ` ${text}`);
}

export function scatterPlot({ points, slope, axes, caption }: Scatter): HTMLElement {
  const expected = points.map(([value]) => value);
  const ends = [Math.min(0, ...expected), Math.max(0, ...expected)] as const;
  const x = axis(expected, [LEFT, RIGHT]);
  const y = axis([...points.flat(), ...ends.map((end) => end * (slope ?? 1))], [BOTTOM, TOP]);
  const line = (className: string, rise: number): SVGElement =>
    svg("line", {
      class: className,
      x1: x(ends[0]),
      y1: y(ends[0] * rise),
      x2: x(ends[1]),
      y2: y(ends[1] * rise),
    });

  const plot = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": caption },
    ...x
      .ticks(4)
      .flatMap((tick) => [
        svg("line", { x1: x(tick), x2: x(tick), y1: TOP, y2: BOTTOM }),
        svg("text", { x: x(tick), y: BOTTOM + 15, "text-anchor": "middle" }, brief(tick)),
      ]),
    ...y
      .ticks(4)
      .flatMap((tick) => [
        svg("line", { x1: LEFT, x2: RIGHT, y1: y(tick), y2: y(tick) }),
        svg("text", { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" }, brief(tick)),
      ]),
    svg("text", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 5, "text-anchor": "middle" }, axes[0]),
    svg(
      "text",
      { transform: `translate(11 ${(TOP + BOTTOM) / 2}) rotate(-90)`, "text-anchor": "middle" },
      axes[1],
    ),
    line("wb-diagonal", 1),
    slope !== null && line("wb-fit", slope),
    ...points.map(([across, up]) =>
      svg(
        "circle",
        { cx: x(across), cy: y(up), r: 3 },
        svg("title", {}, `${axes[0]} ${brief(across)}, ${axes[1]} ${brief(up)}`),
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
