/** Every neuron as it fires, each a button that silences it. They are numbered as in `spikeloop.lesion`. */

import { clamp, sum } from "../sim/maths";
import { button, card, el, setText } from "./dom";
import { fill, outdate, oval, type Pen, Surface, stroke, trace } from "./surface";
import { ink, layerColour } from "./theme";

const AFTERGLOW = 0.8;
const MOST_LISTED = 4;

export class NeuronPanel {
  readonly element: HTMLElement;
  readonly silenced: Uint8Array;
  private readonly glow: Float32Array;
  private readonly cells: HTMLButtonElement[] = [];
  private readonly surfaces: Surface[] = [];
  private readonly count = el("span", { role: "status" });

  constructor(
    sizes: readonly number[],
    private readonly changed: () => void = () => {},
  ) {
    const total = sum(sizes);
    this.silenced = new Uint8Array(total);
    this.glow = new Float32Array(total);
    const rows = Math.max(4, Math.floor(Math.sqrt(total / 2)));
    const layers = sizes.map((size, layer) => this.layer(layer, size, Math.ceil(size / rows)));

    const limits = { min: "0", max: `${total}`, value: `${Math.ceil(total / 3)}`, required: "" };
    const amount = el("input", { type: "number", "aria-label": "Number of neurons to silence", ...limits });
    const restore = button("Restore", () => this.silenceAtRandom(0));
    const form = el("form", { class: "row" }, amount, el("button", {}, "Silence at random"), restore);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.silenceAtRandom(amount.valueAsNumber);
    });
    this.element = card("Neurons", this.count, el("div", { class: "layers" }, ...layers), form);
    this.describe();
  }

  fire(spikes: Uint8Array): void {
    spikes.forEach((spike, neuron) => {
      this.glow[neuron] = spike || AFTERGLOW * this.glow[neuron];
    });
    outdate(this.surfaces);
  }

  private layer(layer: number, size: number, columns: number): HTMLElement {
    const first = this.cells.length;
    const surface = new Surface("behind", "", (pen, width) =>
      this.paint(pen, width / columns, layer, first, size, columns),
    );
    const grid = el(
      "div",
      { class: "layer", role: "group", "aria-label": `Layer ${layer + 1}` },
      surface.element,
    );
    const moves: Record<string, number> = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -columns,
      ArrowDown: columns,
    };
    for (let index = 0; index < size; index++) {
      const cell = button("", () => {
        this.silenced[first + index] ^= 1;
        this.update();
      });
      cell.title = cell.ariaLabel = `Silence neuron ${first + index}, in layer ${layer + 1}`;
      // One tab stop for a layer, and arrow keys within it.
      cell.tabIndex = index ? -1 : 0;
      cell.addEventListener("keydown", (event) => {
        if (!(event.key in moves)) return;
        event.preventDefault();
        this.cells[first + clamp(index + moves[event.key], 0, size - 1)].focus();
      });
      cell.addEventListener("focus", () => {
        for (const other of this.cells.slice(first, first + size)) other.tabIndex = other === cell ? 0 : -1;
      });
      this.cells.push(grid.appendChild(cell));
    }
    this.surfaces.push(surface);
    const caption = el(
      "figcaption",
      { class: "caption" },
      `layer ${layer + 1}: ${first}–${first + size - 1}`,
    );
    const figure = el("figure", {}, grid, caption);
    figure.style.setProperty("--columns", `${columns}`);
    return figure;
  }

  private paint(pen: Pen, pitch: number, layer: number, first: number, size: number, columns: number): void {
    for (let index = 0; index < size; index++) {
      const [x, y] = [((index % columns) + 0.5) * pitch, (Math.floor(index / columns) + 0.5) * pitch];
      const glow = this.glow[first + index];
      if (this.silenced[first + index]) {
        const arm = 0.2 * pitch;
        for (const tilt of [arm, -arm]) {
          trace(pen, [
            [x - arm, y - tilt],
            [x + arm, y + tilt],
          ]);
          stroke(pen, ink("pink"), 1.5);
        }
      } else {
        oval(pen, x, y, (0.26 + 0.12 * glow) * pitch);
        fill(pen, ink(layerColour(layer), 0.16 + 0.84 * glow));
      }
    }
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
    this.cells.forEach((cell, neuron) => {
      cell.ariaPressed = String(this.silenced[neuron] === 1);
    });
    const silenced = [...this.silenced.keys()].filter((neuron) => this.silenced[neuron]);
    const which = silenced.length <= MOST_LISTED ? `: ${silenced.join(", ")}` : "";
    const text = `${silenced.length} of ${this.cells.length} silenced${which}`;
    setText(this.count, silenced.length ? text : "Click one to silence it");
  }
}
