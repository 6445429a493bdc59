/** Error against step size, on log axes. */

import { scaleLog, type ScaleLogarithmic } from "d3-scale";

import { html, svg } from "../dom";
import { scientific } from "../numbers";

export interface Series {
  name: string;
  ladder: [step: number, error: number][];
}

const [WIDTH, HEIGHT] = [440, 220];
const [LEFT, RIGHT, TOP, BOTTOM] = [62, WIDTH - 18, 10, HEIGHT - 38];
const MOST_TICKS = 6;
const FEWEST_DECADES = 4; // So that a level curve looks level.

/** An axis from one power of ten to another, and the powers to label. */
function axis(
  values: number[],
  range: [number, number],
): [ScaleLogarithmic<number, number>, number[]] {
  const high = Math.ceil(Math.log10(Math.max(...values)));
  const low = Math.min(Math.floor(Math.log10(Math.min(...values))), high - FEWEST_DECADES);
  const stride = Math.ceil((high - low) / MOST_TICKS);
  const ticks = [];
  for (let power = high; power >= low; power -= stride) ticks.push(10 ** power);
  return [scaleLog([10 ** low, 10 ** high], range), ticks];
}

const tickText = (value: number): string => scientific(value, 0).replace(/^1e0$/, "1");

export function ladderChart(series: Series[]): HTMLElement {
  const points = series.flatMap(({ ladder }) => ladder);
  if (points.length === 0) return html("p", { class: "wb-faint" }, "No step gave a finite error.");
  const errors = points.map(([, error]) => error).filter((error) => error > 0);
  const [x, steps] = axis(
    points.map(([step]) => step),
    [LEFT, RIGHT],
  );
  const [y, levels] = axis(errors.length > 0 ? errors : [Number.EPSILON], [BOTTOM, TOP]);
  const height = (error: number): number => (error > 0 ? y(error) : BOTTOM);

  const grid = [
    ...steps.flatMap((step) => [
      svg("line", { x1: x(step), x2: x(step), y1: TOP, y2: BOTTOM }),
      svg("text", { x: x(step), y: BOTTOM + 15, "text-anchor": "middle" }, tickText(step)),
    ]),
    ...levels.flatMap((level) => [
      svg("line", { x1: LEFT, x2: RIGHT, y1: y(level), y2: y(level) }),
      svg("text", { x: LEFT - 6, y: y(level) + 4, "text-anchor": "end" }, tickText(level)),
    ]),
    svg("text", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 5, "text-anchor": "middle" }, "step size"),
    svg(
      "text",
      { transform: `translate(11 ${(TOP + BOTTOM) / 2}) rotate(-90)`, "text-anchor": "middle" },
      "relative error",
    ),
  ];
  const curves = series.map(({ ladder }, at) =>
    svg(
      "g",
      { class: `wb-series wb-series-${at}` },
      svg("polyline", {
        points: ladder.map(([step, error]) => `${x(step)},${height(error)}`).join(" "),
      }),
      ...ladder.map(([step, error]) =>
        svg(
          "circle",
          { cx: x(step), cy: height(error), r: 3, class: error > 0 ? undefined : "wb-exact" },
          svg("title", {}, `step ${scientific(step)}: error ${scientific(error)}`),
        ),
      ),
    ),
  );
  const keys = series.map(({ name }, at) => {
    const sample = svg("polyline", { points: "0,5 26,5" });
    return html(
      "span",
      {},
      svg("svg", { class: `wb-series wb-series-${at}`, width: 26, height: 10 }, sample),
      ` ${name}`,
    );
  });
  return html(
    "figure",
    { class: "wb-ladder" },
    svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Error against step size" },
      ...grid,
      ...curves,
    ),
    html(
      "figcaption",
      {},
      html("div", { class: "wb-facts" }, ...keys),
      html(
        "p",
        { class: "wb-faint" },
        "How far a plain central difference is from the analytic gradient. Small steps drown in " +
          "rounding, and large ones feel the function's curvature, if it has any. For a wrong " +
          "gradient the curve levels off at the size of the mistake.",
      ),
      errors.length < points.length &&
        html("p", { class: "wb-faint" }, "A hollow point is an error of exactly 0."),
    ),
  );
}
