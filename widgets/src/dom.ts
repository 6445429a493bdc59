/** Building elements. A string is only ever added as a text node, so it cannot become markup. */

type Attributes = Record<string, string | number | boolean | undefined>;
export type Child = Node | string | null | false;

function fill<E extends Element>(element: E, attributes: Attributes, children: Child[]): E {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, String(value));
  }
  setChildren(element, ...children);
  return element;
}

export function setChildren(element: Element, ...children: Child[]): void {
  element.replaceChildren(...children.filter((child) => child !== null && child !== false));
}

export function html<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  return fill(document.createElement(tag), attributes, children);
}

export function svg<Tag extends keyof SVGElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): SVGElementTagNameMap[Tag] {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function button(
  attributes: Attributes,
  onClick: () => void,
  ...children: Child[]
): HTMLButtonElement {
  const element = html("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", onClick);
  return element;
}

export function errorNotice(error: unknown): HTMLElement {
  const message = error instanceof Error ? error.message : String(error);
  return html("p", { class: "wb-error", role: "alert" }, message);
}

/** Calls back once `element` is on show and whenever its width changes, until `signal`. */
export function watchWidth(
  element: Element,
  signal: AbortSignal,
  changed: (width: number) => void,
): void {
  let width = 0;
  const measure = (): void => {
    // It is 0 while hidden, as in a tab behind another. Then the old layout is still the best.
    if (element.clientWidth > 0 && element.clientWidth !== width) {
      width = element.clientWidth;
      changed(width);
    }
  };
  // Redrawing inside the observer's own callback would resize what it observes.
  const observer = new ResizeObserver(() => requestAnimationFrame(measure));
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}
