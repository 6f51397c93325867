/** One named reading or action through a whole episode, with its value at the cursor. */

import { range } from "../../sim/maths";
import { brief, drawPlot, Raster } from "../../ui/charts";
import { card, el, setText, swatch } from "../../ui/dom";
import { type Pen, Surface } from "../../ui/surface";
import { type Colour, SERIES } from "../../ui/theme";

/** A chart of a whole episode, under a line that marks the step. */
export function timeline(surface: Surface): HTMLElement {
  surface.element.classList.add("timeline");
  surface.element.append(el("i", { class: "cursor" }));
  return surface.element;
}

interface Signal {
  name: string;
  unit: string;
  meaning: string;
  count: number;
  colours: readonly Colour[];
  /** If there are none, the chart spans the episode's values. */
  limits?: [low: number, high: number];
}

export class SignalCard {
  readonly element: HTMLElement;
  private readonly surface: Surface;
  private readonly values: HTMLElement[];
  /** For a signal with more values than lines could show, such as a camera. */
  private readonly raster?: Raster;
  private rows: readonly Float64Array[] = [];

  constructor(private readonly signal: Signal) {
    const { name, unit, count, colours } = signal;
    if (count > SERIES.length) this.raster = new Raster(Array<Colour>(count).fill(colours[0]));
    this.values = colours.slice(0, this.raster ? 1 : count).map((colour) => swatch(colour));
    if (this.values.length > 1) {
      for (const [index, value] of this.values.entries()) value.dataset.index = `[${index}] `;
    }
    this.surface = new Surface("plot", `${name} through the episode`, (pen, width, height) =>
      this.paint(pen, width, height),
    );
    this.element = card(
      name,
      unit,
      el("p", { class: "values" }, ...this.values),
      timeline(this.surface),
      el("p", { class: "caption" }, signal.meaning),
    );
  }

  show(rows: readonly Float64Array[]): void {
    this.rows = rows;
    this.surface.stale = true;
  }

  report(step: number): void {
    const row = this.rows[step];
    this.values.forEach((value, index) => {
      setText(
        value,
        this.raster ? `${row.filter(Boolean).length} of ${row.length} not 0` : brief(row[index]),
      );
    });
  }

  private paint(pen: Pen, width: number, height: number): void {
    const { rows, signal } = this;
    const [low, high] = signal.limits ?? range(rows.flatMap((row) => range(row)));
    if (this.raster) {
      const shades = rows.map((row) => row.map((value) => (value - low) / (high - low)));
      this.raster.draw(pen, width, height, shades, rows.length);
      return;
    }
    const lines = this.values.map((_, index) => ({
      colour: signal.colours[index],
      values: rows.map((row) => row[index]),
    }));
    const guide = low < 0 && high > 0 ? 0 : undefined;
    drawPlot(pen, width, height, { span: rows.length, low, high, guide, lines, scaleRight: true });
  }
}
