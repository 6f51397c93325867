/** Every neuron as it fires, under buttons that silence them. They are numbered as in `spikeloop.lesion`. */

import { neuronCount, type Outline } from "../data";
import { clamp, sum } from "../sim/maths";
import { button, card, el, setText } from "./dom";
import { dots, featureMaps, type LayerGrid } from "./layers";
import { outdate, Surface } from "./surface";
import { layerColour } from "./theme";

const AFTERGLOW = 0.8;
const MOST_LISTED = 4;

/** One tab stop for a layer, and arrow keys within it. */
function moveWithArrows(cells: HTMLButtonElement[], { columns }: LayerGrid): void {
  const moves: Record<string, number> = {
    ArrowLeft: -1,
    ArrowRight: 1,
    ArrowUp: -columns,
    ArrowDown: columns,
  };
  for (const [index, cell] of cells.entries()) {
    cell.tabIndex = index ? -1 : 0;
    cell.addEventListener("keydown", (event) => {
      if (!(event.key in moves)) return;
      event.preventDefault();
      cells[clamp(index + moves[event.key], 0, cells.length - 1)].focus();
    });
    cell.addEventListener("focus", () => {
      for (const other of cells) other.tabIndex = other === cell ? 0 : -1;
    });
  }
}

export class NeuronPanel {
  readonly element: HTMLElement;
  readonly silenced: Uint8Array;
  private readonly glow: Float32Array;
  /** The neurons under each button: one, or those of a feature map. */
  private readonly cells = new Map<HTMLButtonElement, number[]>();
  private readonly surfaces: Surface[] = [];
  private readonly count = el("span", { role: "status" });

  constructor(
    outlines: readonly Outline[],
    private readonly changed: () => void = () => {},
  ) {
    const total = neuronCount(outlines);
    this.silenced = new Uint8Array(total);
    this.glow = new Float32Array(total);
    const rows = Math.max(4, Math.floor(Math.sqrt(neuronCount(outlines.filter(({ maps }) => !maps)) / 2)));
    const layers = outlines.map((outline, index) =>
      this.layer(outline, index, neuronCount(outlines.slice(0, index)), rows),
    );

    const limits = { min: "0", max: `${total}`, value: `${Math.ceil(total / 3)}`, required: "" };
    const amount = el("input", { type: "number", "aria-label": "Number of neurons to silence", ...limits });
    amount.style.setProperty("--digits", `${limits.max.length}`);
    const restore = button("Restore", () => this.silenceAtRandom(0));
    const form = el("form", { class: "row" }, amount, el("button", {}, "Silence at random"), restore);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.silenceAtRandom(amount.valueAsNumber);
    });
    this.element = card("Neurons", this.count, el("div", { class: "layers" }, ...layers), form);
    this.describe();
  }

  /** `activity` has a value from 0 to 1 for each neuron. */
  show(activity: Float32Array): void {
    activity.forEach((value, neuron) => {
      this.glow[neuron] = Math.max(value, AFTERGLOW * this.glow[neuron]);
    });
    outdate(this.surfaces);
  }

  private layer({ name, size, maps }: Outline, index: number, first: number, rows: number): HTMLElement {
    const [title, end] = [`layer ${index + 1}`, first + size];
    const state = { glow: this.glow.subarray(first, end), silenced: this.silenced.subarray(first, end) };
    const grid = maps ? featureMaps(state, layerColour(index), maps) : dots(state, layerColour(index), rows);
    const surface = new Surface("behind", "", grid.paint);
    this.surfaces.push(surface);
    const cells = Array.from({ length: grid.cells }, (_, cell) => {
      const neurons = Array.from({ length: size / grid.cells }, (_, at) => first + cell + at * grid.cells);
      return this.cell(
        neurons,
        `Silence ${maps ? `feature map ${cell}` : `neuron ${first + cell}`}, in ${title}`,
      );
    });
    moveWithArrows(cells, grid);
    const figure = el(
      "figure",
      maps ? { class: "maps" } : {},
      el(
        "div",
        { class: "layer", role: "group", "aria-label": `Layer ${index + 1}` },
        surface.element,
        ...cells,
      ),
      el("figcaption", { class: "caption" }, `${title}: ${name}, `, el("span", {}, `${first}–${end - 1}`)),
    );
    figure.style.setProperty("--columns", `${grid.columns}`);
    figure.style.setProperty("--aspect", `${grid.aspect}`);
    return figure;
  }

  /** It restores its neurons if all of them are silenced, and else silences them. */
  private cell(neurons: number[], label: string): HTMLButtonElement {
    const cell = button("", () => {
      const silence = neurons.some((neuron) => !this.silenced[neuron]);
      for (const neuron of neurons) this.silenced[neuron] = Number(silence);
      this.update();
    });
    cell.title = cell.ariaLabel = label;
    this.cells.set(cell, neurons);
    return cell;
  }

  /** Exactly `amount`, in place of those that were silenced before. */
  private silenceAtRandom(amount: number): void {
    const working = [...this.silenced.fill(0).keys()];
    for (let done = 0; done < amount; done++) {
      this.silenced[working.splice(Math.floor(Math.random() * working.length), 1)[0]] = 1;
    }
    this.update();
  }

  private update(): void {
    this.describe();
    outdate(this.surfaces);
    this.changed();
  }

  private describe(): void {
    for (const [cell, neurons] of this.cells) {
      const count = sum(neurons.map((neuron) => this.silenced[neuron]));
      cell.ariaPressed = count && count < neurons.length ? "mixed" : String(count > 0);
    }
    const silenced = [...this.silenced.keys()].filter((neuron) => this.silenced[neuron]);
    const which = silenced.length <= MOST_LISTED ? `: ${silenced.join(", ")}` : "";
    const text = `${silenced.length} of ${this.silenced.length} silenced${which}`;
    setText(this.count, silenced.length ? text : "Click one to silence it");
  }
}
