/** Canvases that follow their size and the theme, and are painted only when they are out of date. */

import type { Point } from "../sim/maths";
import { el } from "./dom";
import { type Colour, channels } from "./theme";

export type Pen = CanvasRenderingContext2D;

/** More than this costs frames and shows nothing. */
const SHARPEST = 2;
const surfaces = new Set<Surface>();

export class Surface {
  readonly element: HTMLElement;
  width = 0;
  height = 0;
  stale = true;
  private readonly canvas = el("canvas");
  private readonly pen = this.canvas.getContext("2d") as Pen;

  /** `paint` draws in CSS pixels. A surface with no label is hidden from screen readers. */
  constructor(
    kind: string,
    label: string,
    private readonly paint: (pen: Pen, width: number, height: number) => void,
  ) {
    const role: Record<string, string> = label
      ? { role: "img", "aria-label": label }
      : { "aria-hidden": "true" };
    this.element = el("div", { class: `surface ${kind}`, ...role }, this.canvas);
    new ResizeObserver(([{ contentRect }]) => {
      [this.width, this.height, this.stale] = [contentRect.width, contentRect.height, true];
    }).observe(this.element);
    surfaces.add(this);
  }

  refresh(): void {
    if (!this.stale || !this.width || !this.height) return;
    this.stale = false;
    const { canvas, pen, width, height } = this;
    const [across, down] = [width, height].map((size) =>
      Math.round(size * Math.min(devicePixelRatio, SHARPEST)),
    );
    if (canvas.width !== across || canvas.height !== down) [canvas.width, canvas.height] = [across, down];
    pen.save();
    pen.clearRect(0, 0, across, down);
    pen.scale(across / width, down / height);
    pen.lineJoin = pen.lineCap = "round";
    pen.font = "11px system-ui, sans-serif";
    this.paint(pen, width, height);
    pen.restore();
  }
}

/** A small picture that is set pixel by pixel and then drawn in one go, far quicker than a shape for each. */
export class Sheet {
  private readonly picture: ImageData;
  private readonly pen: Pen;

  constructor(
    readonly width: number,
    height: number,
  ) {
    this.picture = new ImageData(width, height);
    this.pen = Object.assign(el("canvas"), { width, height }).getContext("2d") as Pen;
  }

  clear(): void {
    this.picture.data.fill(0);
  }

  /** Pixels are numbered row by row, from the top left. */
  set(pixel: number, colour: Colour, alpha: number): void {
    const [bytes, levels, first] = [this.picture.data, channels[colour], 4 * pixel];
    bytes[first] = levels[0];
    bytes[first + 1] = levels[1];
    bytes[first + 2] = levels[2];
    bytes[first + 3] = 255 * alpha;
  }

  finished(): HTMLCanvasElement {
    this.pen.putImageData(this.picture, 0, 0);
    return this.pen.canvas;
  }
}

export function outdate(these: Iterable<Surface> = surfaces): void {
  for (const surface of these) surface.stale = true;
}

export function refreshSurfaces(): void {
  for (const surface of surfaces) surface.refresh();
}

export function trace(pen: Pen, points: readonly Point[]): void {
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
}

export function stroke(pen: Pen, colour: string, width: number, dash: number[] = []): void {
  pen.strokeStyle = colour;
  pen.lineWidth = width;
  pen.setLineDash(dash);
  pen.stroke();
}

export function fill(pen: Pen, colour: string | CanvasGradient): void {
  pen.fillStyle = colour;
  pen.fill();
}

export function oval(pen: Pen, x: number, y: number, across: number, down = across): void {
  pen.beginPath();
  pen.ellipse(x, y, across, down, 0, 0, 2 * Math.PI);
}

export function slab(pen: Pen, x: number, y: number, width: number, height: number, radius: number): void {
  pen.beginPath();
  pen.roundRect(x, y, width, height, radius);
}

/** A line that fades out towards its first point. */
export function trail(
  pen: Pen,
  points: readonly Point[],
  colour: (alpha: number) => string,
  width: number,
): void {
  const pieces = 12;
  const each = Math.ceil(points.length / pieces);
  pen.lineCap = "butt";
  for (let first = 0; first < points.length; first += each) {
    trace(pen, points.slice(first, first + each + 1));
    stroke(pen, colour((0.8 * (first + each)) / points.length), width);
  }
  pen.lineCap = "round";
}
