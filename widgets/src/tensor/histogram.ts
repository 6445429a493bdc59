/** How a tensor's finite elements are spread between its least and its greatest. */

import { svg } from "../dom";
import { brief, count } from "../numbers";
import type { Summary } from "../transport";

const FEWEST_ELEMENTS = 16; // Fewer are read more easily as numbers.
const SHORTEST_BAR = 0.08; // So that a lone outlier can be seen.

export function histogram({ histogram: counts, min, max }: Summary): SVGElement | null {
  if (min === null || max === null || counts.reduce((a, b) => a + b, 0) < FEWEST_ELEMENTS)
    return null;
  const tallest = Math.max(...counts);
  const edge = (bin: number): string =>
    brief(min * (1 - bin / counts.length) + max * (bin / counts.length));
  const bars = counts.map((elements, bin) => {
    const height = elements && Math.max(elements / tallest, SHORTEST_BAR);
    return svg(
      "g",
      { "data-count": elements },
      svg("title", {}, `${count(elements)} from ${edge(bin)} to ${edge(bin + 1)}`),
      svg("rect", { x: bin, width: 1, height: 1, fill: "transparent" }),
      svg("rect", { x: bin, y: 1 - height, width: 0.8, height }),
    );
  });
  return svg(
    "svg",
    {
      class: "wb-histogram",
      viewBox: `0 0 ${counts.length} 1`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `Histogram from ${brief(min)} to ${brief(max)}`,
    },
    ...bars,
  );
}
