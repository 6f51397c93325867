/** Elements. Strings only ever become text, never markup. */

export type Child = Node | string;

export function el<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, string> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** `key` is shown on the button, and presses it from anywhere in its view but a field. */
export function button(label: Child, action: () => void, key?: string): HTMLButtonElement {
  const element = el("button", { type: "button" }, label);
  if (key) {
    element.setAttribute("aria-keyshortcuts", key);
    element.append(el("kbd", { "aria-hidden": "true" }, key));
  }
  element.addEventListener("click", action);
  return element;
}

export function setText(element: Element, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}

export function card(title: string, aside: Child, ...body: Child[]): HTMLElement {
  const head = el("header", {}, el("h3", {}, title), el("div", { class: "aside" }, aside));
  return el("section", { class: "card" }, head, ...body);
}

/** A name with a swatch of its colour. */
export function swatch(colour: string, ...label: Child[]): HTMLElement {
  const element = el("span", { class: "swatch" }, ...label);
  element.style.setProperty("--swatch", `var(--${colour})`);
  return element;
}

/** Named numbers that change. */
export class Readouts<Name extends string> {
  readonly element: HTMLElement;
  private readonly values = new Map<Name, HTMLElement>();

  constructor(names: readonly Name[]) {
    this.element = el("dl", { class: "readouts" });
    for (const name of names) {
      const value = el("dd", { "data-readout": name }, "–");
      this.values.set(name, value);
      this.element.append(el("div", {}, el("dt", {}, name), value));
    }
  }

  show(texts: Record<Name, string>): void {
    for (const [name, value] of this.values) setText(value, texts[name]);
  }
}

export const seconds = (value: number): string =>
  Number.isFinite(value) ? `${value.toFixed(2)} s` : "never";

/** Where a pointer is, in the element's own pixels. */
export function pointerIn(element: Element, event: MouseEvent): [x: number, y: number] {
  const { left, top } = element.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

export const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");
