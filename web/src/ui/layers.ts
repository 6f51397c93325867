/** How the neurons' panel draws one layer: a dot for each neuron, or a picture for each feature map. */

import type { Image } from "../data";
import { clamp } from "../sim/maths";
import { fill, oval, type Pen, Sheet, stroke, trace } from "./surface";
import { type Colour, ink } from "./theme";

const RESTING = 0.16;
const MAP_MARGIN = 1.5;

/** One layer's part of the panel's arrays. */
export interface LayerState {
  glow: Float32Array;
  silenced: Uint8Array;
}

/** A grid of cells, each of which is one button. Cell `n` has neuron `n`, and every `cells`-th after it. */
export interface LayerGrid {
  cells: number;
  columns: number;
  /** A cell's width over its height. */
  aspect: number;
  paint(pen: Pen, width: number): void;
}

export function dots({ glow, silenced }: LayerState, colour: Colour, rows: number): LayerGrid {
  const columns = Math.ceil(glow.length / rows);

  function paint(pen: Pen, width: number): void {
    const pitch = width / columns;
    for (let index = 0; index < glow.length; index++) {
      const [x, y] = [((index % columns) + 0.5) * pitch, (Math.floor(index / columns) + 0.5) * pitch];
      if (silenced[index]) {
        const arm = 0.2 * pitch;
        for (const tilt of [arm, -arm]) {
          trace(pen, [
            [x - arm, y - tilt],
            [x + arm, y + tilt],
          ]);
          stroke(pen, ink("pink"), 1.5);
        }
      } else {
        oval(pen, x, y, (0.26 + 0.12 * glow[index]) * pitch);
        fill(pen, ink(colour, RESTING + (1 - RESTING) * glow[index]));
      }
    }
  }

  return { cells: glow.length, columns, aspect: 1, paint };
}

/** Each map is turned half round, as the picture of the racer's camera is, so that the far rows are on top. */
export function featureMaps(
  { glow, silenced }: LayerState,
  colour: Colour,
  [high, wide, cells]: Image,
): LayerGrid {
  const aspect = clamp(wide / high, 0.5, 4);
  // The grid is about four times as wide as high, and a power of two leaves the usual numbers of maps no gap.
  const columns = Math.max(2, 2 ** Math.round(Math.log2((4 * cells) / aspect) / 2));
  // The sheet has the maps one under the other.
  const sheet = new Sheet(wide, high * cells);

  function paint(pen: Pen, width: number): void {
    for (let neuron = 0; neuron < glow.length; neuron++) {
      const pixel = ((neuron % cells) + 1) * high * wide - 1 - Math.floor(neuron / cells);
      if (silenced[neuron]) sheet.set(pixel, "pink", 0.5);
      else sheet.set(pixel, colour, RESTING + (1 - RESTING) * glow[neuron]);
    }
    const picture = sheet.finished();
    const [across, down] = [width / columns, width / columns / aspect];
    pen.imageSmoothingEnabled = pen.canvas.width < columns * wide;
    for (let map = 0; map < cells; map++) {
      const [x, y] = [(map % columns) * across + MAP_MARGIN, Math.floor(map / columns) * down + MAP_MARGIN];
      pen.drawImage(picture, 0, map * high, wide, high, x, y, across - 2 * MAP_MARGIN, down - 2 * MAP_MARGIN);
    }
  }

  return { cells, columns, aspect, paint };
}
