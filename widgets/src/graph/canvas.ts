/** The drawing of the graph, which pans, zooms, and tells which node was chosen. */

import { select } from "d3-selection";
import { zoom, zoomIdentity, zoomTransform, type D3ZoomEvent } from "d3-zoom";

import { button, html, svg, watchWidth } from "../dom";
import type { Box, GraphScene, Layout } from "../scene";
import { neighbour } from "./neighbours";

const LINE_HEIGHT = 17; // As in workbench/recording/layout.py, which sizes the boxes.
const MARGIN = 24;
const LARGEST_FIT = 1.25;
const SMALLEST_LEGIBLE = 0.55;
const ZOOM_STEP = 1.3;
const PAN_STEP = 60;
const DIRECTIONS: Record<string, [x: number, y: number]> = {
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
};

function drawBox({ caption, width, height, x, y, is_leaf, is_copy }: Box): SVGElement {
  const lines = (["title", "shape", "saved"] as const).map((part, row) =>
    svg(
      "text",
      { class: `wb-box-${part}`, x: width / 2, y: 3 + LINE_HEIGHT * (row + 1) },
      caption[row] ?? "",
    ),
  );
  return svg(
    "g",
    {
      class: `wb-box${is_leaf ? " wb-leaf" : ""}${is_copy ? " wb-copy" : ""}`,
      transform: `translate(${x - width / 2} ${y - height / 2})`,
      role: "button",
      "aria-label": caption.filter(Boolean).join(", "),
    },
    svg("rect", { width, height, rx: is_leaf ? height / 2 : 6 }),
    ...lines,
  );
}

export class Canvas {
  readonly element: HTMLElement;
  private readonly layout: Layout;
  private readonly surface: SVGSVGElement;
  private readonly boxes: SVGElement[];
  private readonly arrows: SVGElement[];
  private readonly zoom = zoom<SVGSVGElement, unknown>();
  private chosenBox: number | null = null;
  private wasMoved = false;

  constructor(
    private readonly scene: GraphScene,
    private readonly choose: (node: number | null) => void,
    signal: AbortSignal,
  ) {
    this.layout = scene.layout;
    this.arrows = this.layout.arrows.map(({ line, tip }) =>
      svg("g", { class: "wb-arrow" }, svg("path", { d: line }), svg("path", { d: tip })),
    );
    this.boxes = this.layout.boxes.map((box, position) => {
      const element = drawBox(box);
      element.addEventListener("click", () => this.chooseBox(position));
      return element;
    });
    const world = svg("g", { class: "wb-world" }, ...this.arrows, ...this.boxes);
    this.surface = svg("svg", {}, world);
    const stage = html(
      "div",
      {
        class: "wb-stage",
        tabindex: 0,
        role: "application",
        "aria-label":
          "Graph. Arrow keys choose a node, and with Shift pan. Plus and minus zoom, and 0 fits.",
      },
      this.surface,
    );
    this.element = html("div", { class: "wb-canvas" }, stage, this.zoomButtons());

    this.zoom
      .scaleExtent([0.002, 4])
      .clickDistance(4)
      // Until the graph is clicked, the wheel is left to scroll the notebook.
      .filter((event: MouseEvent) =>
        event.type === "wheel"
          ? event.ctrlKey || event.metaKey || stage === document.activeElement
          : !event.button,
      )
      .on("zoom", ({ transform, sourceEvent }: D3ZoomEvent<SVGSVGElement, unknown>) => {
        world.setAttribute("transform", transform.toString());
        if (sourceEvent) this.wasMoved = true;
      });
    select(this.surface).call(this.zoom).on("dblclick.zoom", null);
    stage.addEventListener("keydown", (event) => this.onKey(event));
    watchWidth(stage, signal, () => {
      if (!this.wasMoved) this.frameAtFirst();
    });
  }

  /** Mark a node, its arrows, and the nodes that share memory with it. */
  mark(node: number | null, sharing: Set<number>): void {
    const { boxes, arrows } = this.layout;
    if (boxes[this.chosenBox ?? -1]?.node !== node) this.chosenBox = node;
    boxes.forEach((box, position) => {
      this.boxes[position]?.setAttribute("aria-pressed", String(box.node === node));
      this.boxes[position]?.classList.toggle("wb-sharing", sharing.has(box.node));
    });
    arrows.forEach(({ tail, head }, position) => {
      const touches = boxes[tail]?.node === node || boxes[head]?.node === node;
      this.arrows[position]?.classList.toggle("wb-chosen", touches);
    });
    const box = boxes[this.chosenBox ?? -1];
    if (box) this.reveal(box);
  }

  private zoomButtons(): HTMLElement {
    return html(
      "div",
      { class: "wb-zoom" },
      button(
        { "aria-label": "Zoom out", title: "Zoom out (−)" },
        () => this.zoomBy(1 / ZOOM_STEP),
        "−",
      ),
      button({ "aria-label": "Zoom in", title: "Zoom in (+)" }, () => this.zoomBy(ZOOM_STEP), "+"),
      button({ title: "Show the whole graph (0)" }, () => this.fit(), "Fit"),
    );
  }

  private chooseBox(position: number): void {
    this.chosenBox = position;
    this.choose(this.layout.boxes[position]?.node ?? null);
  }

  private onKey(event: KeyboardEvent): void {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const direction = DIRECTIONS[event.key];
    if (direction && event.shiftKey) this.pan(...direction);
    else if (direction && this.chosenBox === null) this.chooseBox(this.scene.root);
    else if (direction) this.chooseBox(neighbour(this.layout, this.chosenBox ?? 0, ...direction));
    else if (event.key === "+" || event.key === "=") this.zoomBy(ZOOM_STEP);
    else if (event.key === "-") this.zoomBy(1 / ZOOM_STEP);
    else if (event.key === "0") this.fit();
    else if (event.key === "Escape") this.choose(null);
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  private zoomBy(factor: number): void {
    this.wasMoved = true;
    this.zoom.scaleBy(select(this.surface), factor);
  }

  private pan(x: number, y: number): void {
    this.wasMoved = true;
    const step = -PAN_STEP / zoomTransform(this.surface).k;
    this.zoom.translateBy(select(this.surface), x * step, y * step);
  }

  private get fittingScale(): number {
    const { clientWidth, clientHeight } = this.surface;
    return Math.min(
      (clientWidth - 2 * MARGIN) / this.layout.width,
      (clientHeight - 2 * MARGIN) / this.layout.height,
      LARGEST_FIT,
    );
  }

  private fit(): void {
    this.centreOn(this.layout.width / 2, this.layout.height / 2, this.fittingScale);
  }

  /** A graph too large to read whole opens at its output, where backward starts. */
  private frameAtFirst(): void {
    const root = this.layout.boxes[this.scene.root];
    if (this.fittingScale >= SMALLEST_LEGIBLE || !root) this.fit();
    else this.centreOn(root.x, root.y + root.height + MARGIN - this.surface.clientHeight / 2, 1);
  }

  private reveal({ x, y, width, height }: Box): void {
    const view = zoomTransform(this.surface);
    const [left, top] = view.apply([x - width / 2, y - height / 2]);
    const [right, bottom] = view.apply([x + width / 2, y + height / 2]);
    const { clientWidth, clientHeight } = this.surface;
    if (left < 0 || top < 0 || right > clientWidth || bottom > clientHeight)
      this.centreOn(x, y, view.k);
  }

  private centreOn(x: number, y: number, scale: number): void {
    if (scale <= 0) return; // It is not on the page yet, or has no room.
    const { clientWidth, clientHeight } = this.surface;
    const view = zoomIdentity
      .translate(clientWidth / 2, clientHeight / 2)
      .scale(scale)
      .translate(-x, -y);
    this.zoom.transform(select(this.surface), view);
  }
}
