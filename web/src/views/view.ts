import { type Exhibit, neuronCount } from "../data";
import { type Child, el } from "../ui/dom";

/** One controller's part of the page. */
export interface View {
  readonly element: HTMLElement;
  step(): void;
  /** Ready the pictures, `fraction` of the way from the state before the last step to the one after. */
  animate(fraction: number): void;
  /** Write the numbers. This is called less often, so that they can be read. */
  report(): void;
}

const allSpike = ({ layers }: Exhibit): boolean => layers.every((layer) => layer.spiking);

/** What a raster of its neurons shows. */
export const rasterTitle = (exhibit: Exhibit): string => (allSpike(exhibit) ? "Spikes" : "Activity");

/** What goes under a stage. Nothing is laid over one, because the machine can go anywhere in it. */
export function underStage(...parts: Child[]): HTMLElement {
  return el("div", { class: "under-stage" }, ...parts);
}

/** What a view begins with: what it shows, and its own controls. */
export function heading(exhibit: Exhibit, task: string, ...controls: Child[]): HTMLElement {
  const notes = exhibit.notes.map((note) => el("p", { class: "note" }, note));
  const neurons = `${neuronCount(exhibit.layers).toLocaleString("en-GB")} ${allSpike(exhibit) ? "spiking " : ""}neurons`;
  const title = el("h2", {}, el("b", {}, neurons), ` ${task}`);
  return el(
    "div",
    { class: "heading" },
    el("div", {}, title, ...notes),
    el("div", { class: "row" }, ...controls),
  );
}
