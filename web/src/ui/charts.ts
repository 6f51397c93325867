/** Values and spikes against time. A chart is `span` steps wide, and fills from the left. */

import type { Outline } from "../data";
import type { Point } from "../sim/maths";
import { el } from "./dom";
import { fill, type Pen, Sheet, slab, stroke, trace } from "./surface";
import { type Colour, ink, layerColour } from "./theme";

export interface Plot {
  span: number;
  low: number;
  high: number;
  unit?: string;
  /** In place of the high and the low value. */
  ends?: [top: string, bottom: string];
  /** A dashed line at this value. */
  guide?: number;
  /** Draw a bar from the guide for each step, in place of a line. */
  bars?: boolean;
  /** Put the scale on the right, where a recorded episode has calmed down. */
  scaleRight?: boolean;
  lines: { colour: Colour; values: readonly number[] }[];
}

export const brief = (value: number): string => String(Number(value.toPrecision(3))).replace("-", "−");

export function drawPlot(pen: Pen, width: number, height: number, plot: Plot): void {
  const { span, low, high, guide, unit = "" } = plot;
  const rowOf = (value: number): number => height - 2 - ((value - low) / (high - low || 1)) * (height - 4);
  for (const { colour, values } of plot.lines) {
    const points = values.map((value, step): Point => [((step + 0.5) / span) * width, rowOf(value)]);
    if (plot.bars) {
      pen.fillStyle = ink(colour, 0.85);
      const base = rowOf(guide ?? low);
      for (const [x, y] of points) pen.fillRect(x - width / span / 2, base, width / span, y - base);
    } else {
      trace(pen, points);
      stroke(pen, ink(colour), 1.25);
    }
  }
  if (guide !== undefined) {
    trace(pen, [
      [0, rowOf(guide)],
      [width, rowOf(guide)],
    ]);
    stroke(pen, ink("text", 0.55), 1, [3, 4]);
  }
  const [top, bottom] = plot.ends ?? [`${brief(high)} ${unit}`.trim(), brief(low)];
  label(pen, top, 8, plot.scaleRight ? width : 0);
  label(pen, bottom, height - 8, plot.scaleRight ? width : 0);
}

/** On a patch of the background, to stay readable over a line. `edge` is 0 or the chart's width. */
export function label(pen: Pen, text: string, y: number, edge: number): void {
  const width = pen.measureText(text).width + 8;
  const left = edge && edge - width;
  slab(pen, left, y - 7, width, 14, 4);
  fill(pen, ink("stage", 0.85));
  pen.fillStyle = ink("muted");
  pen.fillText(text, left + 4, y + 4);
}

/** Goes under charts that span `seconds`. */
export function timeAxis(seconds: number, marks: number): HTMLElement {
  const times = Array.from({ length: marks }, (_, mark) => (seconds * mark) / (marks - 1));
  return el("div", { class: "axis" }, ...times.map((time) => el("span", {}, `${brief(time)} s`)));
}

/** A column for each step and a row for each neuron or value, drawn as one picture. */
export class Raster {
  private sheet?: Sheet;

  /** `colours` has one for each row. Values run from 0 for nothing to 1 for the full colour. */
  constructor(private readonly colours: readonly Colour[]) {}

  /** A convolution has a row for each feature map. */
  static ofLayers(layers: readonly Outline[]): Raster {
    return new Raster(
      layers.flatMap(({ size, maps }, layer) => Array<Colour>(maps?.[2] ?? size).fill(layerColour(layer))),
    );
  }

  draw(pen: Pen, width: number, height: number, steps: readonly ArrayLike<number>[], span: number): void {
    const rows = this.colours.length;
    if (this.sheet?.width !== span) this.sheet = new Sheet(span, rows);
    const { sheet } = this;
    sheet.clear();
    steps.forEach((values, step) => {
      for (let row = 0; row < rows; row++) {
        if (values[row]) sheet.set(row * span + step, this.colours[row], values[row]);
      }
    });
    // Crisp where there is room. Where there is not, picking pixels would drop whole rows of spikes.
    pen.imageSmoothingEnabled = pen.canvas.width < span || pen.canvas.height < rows;
    pen.imageSmoothingQuality = "medium";
    pen.drawImage(sheet.finished(), 0, 0, width, height);
  }
}

/** Add to a history that holds the latest `span` items. */
export function remember<Item>(history: Item[], item: Item, span: number): void {
  if (history.push(item) > span) history.shift();
}
