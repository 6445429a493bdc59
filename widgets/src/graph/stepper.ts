/** The controls for going through backward. Step k is the turn of the k-th node from the end. */

import { button, html, svg } from "../dom";
import { clamp, count } from "../numbers";
import type { GraphScene } from "../scene";
import { MemoryChart } from "./memory";

const PLAYING_PAUSE = 1400; // Milliseconds.
const ICONS = {
  first: "M0 0h2v12H0zM12 0v12L3 6z",
  previous: "M8 0l1.5 1.5L5 6l4.5 4.5L8 12 2 6z",
  next: "M4 0L2.5 1.5 7 6l-4.5 4.5L4 12l6-6z",
  last: "M10 0h2v12h-2zM0 0v12l9-6z",
  play: "M1 0v12l11-6z",
  pause: "M1 0h4v12H1zM7 0h4v12H7z",
};

const icon = (path: string): SVGElement =>
  svg("svg", { viewBox: "0 0 12 12" }, svg("path", { d: path }));

function control(name: string, key: string, path: string, act: () => void): HTMLButtonElement {
  return button({ "aria-label": name, title: `${name} (${key})` }, act, icon(path));
}

export class Stepper {
  readonly element: HTMLElement;
  private readonly steps: number;
  private readonly chart: MemoryChart;
  private readonly slider: HTMLInputElement;
  private readonly status = html("output");
  private readonly earlier: HTMLElement[];
  private readonly later: HTMLElement[];
  private readonly play = control("Play", "Space", ICONS.play, () =>
    this.setPlaying(!this.playing),
  );
  /** 0 before the first. */
  private step = 0;
  private playing: AbortController | undefined;

  constructor(
    scene: GraphScene,
    private readonly visit: (node: number | null) => Promise<void>,
    signal: AbortSignal,
  ) {
    this.steps = scene.node_count;
    this.chart = new MemoryChart(scene.memory);
    this.slider = html("input", { type: "range", min: 0, max: this.steps, "aria-label": "Step" });
    this.slider.addEventListener("input", () => this.goTo(this.slider.valueAsNumber));
    this.earlier = [
      control("First step", "Home", ICONS.first, () => this.goTo(1)),
      control("Previous step", "P", ICONS.previous, () => this.goTo(this.step - 1)),
    ];
    this.later = [
      control("Next step", "N", ICONS.next, () => this.goTo(this.step + 1)),
      control("Last step", "End", ICONS.last, () => this.goTo(this.steps)),
    ];
    this.element = html(
      "div",
      { class: "wb-stepper", role: "group", "aria-label": "Step through backward" },
      html("div", { class: "wb-step-buttons" }, ...this.earlier, this.play, ...this.later),
      this.slider,
      this.status,
      this.chart.element,
    );
    signal.addEventListener("abort", () => this.pause());
  }

  show(node: number | null): void {
    const step = (this.step = node === null ? 0 : this.steps - node);
    this.slider.value = String(step);
    this.status.value = step
      ? `step ${count(step)} of ${count(this.steps)}`
      : "Step through backward";
    this.chart.point(Math.max(step - 0.5, 0) / this.steps);
    // Not `disabled`, which would drop the focus, and the keys with it.
    for (const each of this.earlier) each.ariaDisabled = String(step === 0);
    for (const each of this.later) each.ariaDisabled = String(step === this.steps);
  }

  pause(): void {
    if (this.playing) this.setPlaying(false);
  }

  /** Returns whether the key was one of the stepper's. */
  onKey({ key, target }: KeyboardEvent): boolean {
    if (key === "n") this.goTo(this.step + 1);
    else if (key === "p") this.goTo(this.step - 1);
    else if (key === "Home") this.goTo(1);
    else if (key === "End") this.goTo(this.steps);
    else if (key === " " && !(target instanceof HTMLButtonElement)) this.setPlaying(!this.playing);
    else return false;
    return true;
  }

  private goTo(step: number): void {
    this.pause();
    void this.take(step);
  }

  private take(wanted: number): Promise<void> {
    const step = clamp(wanted, 0, this.steps);
    return this.visit(step === 0 ? null : this.steps - step);
  }

  private setPlaying(isPlaying: boolean): void {
    this.playing?.abort();
    this.playing = isPlaying ? new AbortController() : undefined;
    const name = isPlaying ? "Pause" : "Play";
    this.play.replaceChildren(icon(isPlaying ? ICONS.pause : ICONS.play));
    [this.play.ariaLabel, this.play.title] = [name, `${name} (Space)`];
    if (this.playing) void this.run(this.playing.signal);
  }

  private async run(paused: AbortSignal): Promise<void> {
    for (let step = (this.step % this.steps) + 1; !paused.aborted; step++) {
      await this.take(step);
      if (step === this.steps) this.pause();
      await new Promise((resolve) => setTimeout(resolve, PLAYING_PAUSE));
    }
  }
}
