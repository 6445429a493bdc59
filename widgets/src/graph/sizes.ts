/** Colouring the arrows by the size of their gradients, to show them vanish or explode. */

import { scaleLinear } from "d3-scale";

import { html, setChildren, svg } from "../dom";
import { brief } from "../numbers";
import { ramp } from "../pieces";
import type { GradientSizes } from "../scene";
import type { Diagram } from "./diagram";
import type { GraphSource } from "./requests";

const RAMP = ["#2b83d6", "#9a9a9a", "#e8701a"];
const FEWEST_DECADES = 2; // Otherwise gradients of much the same size would look far apart.
const colourOf = scaleLinear([0, 0.5, 1], RAMP);

export class SizeKey {
  readonly element: HTMLElement;
  private readonly toggle = html("input", { type: "checkbox" });
  private readonly legend = html("span", { class: "wb-legend" });
  private diagram: Diagram | undefined;

  constructor(
    private readonly source: GraphSource,
    private readonly fail: (error: unknown) => void,
  ) {
    const title = "Colour each arrow by the largest element of its gradient, on a log scale";
    const label = html("label", { title }, this.toggle, "gradient size");
    this.element = html("div", { class: "wb-size-key" }, label, this.legend);
    this.toggle.addEventListener("change", () => this.attach(this.diagram));
  }

  attach(diagram: Diagram | undefined): void {
    this.diagram = diagram;
    setChildren(this.legend);
    for (const arrow of diagram?.arrows ?? []) {
      arrow.removeAttribute("data-size");
      arrow.querySelector("title")?.remove();
    }
    if (!diagram || !this.toggle.checked) return;
    this.source.sizes(diagram.drawing.outline).then((sizes) => {
      if (diagram === this.diagram && this.toggle.checked) this.paint(diagram, sizes);
    }, this.fail);
  }

  private paint(diagram: Diagram, { arrows: sizes }: GradientSizes): void {
    const decades = sizes.flatMap((size) =>
      typeof size === "number" && size > 0 ? Math.log10(size) : [],
    );
    const [least, most] = [Math.min(...decades), Math.max(...decades)];
    const slack = Math.max(FEWEST_DECADES - (most - least), 0) / 2;
    const [low, high] = [least - slack, most + slack];
    sizes.forEach((size, at) => {
      const arrow = diagram.arrows[at];
      if (!arrow || size === null) return;
      const isFinite = typeof size === "number";
      const fraction = !isFinite ? 1 : size && (Math.log10(size) - low) / (high - low);
      arrow.setAttribute("data-size", String(size));
      arrow.style.setProperty("--wb-size-colour", isFinite ? colourOf(fraction) : "var(--wb-bad)");
      arrow.style.setProperty("--wb-size-width", String(1 + 3.5 * fraction));
      arrow.querySelector("title")?.remove();
      arrow.append(svg("title", {}, `largest |gradient|: ${isFinite ? brief(size) : size}`));
    });
    if (decades.length === 0) return;
    const end = (decade: number): string => brief(Number((10 ** decade).toPrecision(2)));
    setChildren(this.legend, end(low), ramp(RAMP), end(high));
  }
}
