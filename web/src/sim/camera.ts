/** The car's event camera, as in `spikeloop.worlds.racer.view` and `spikeloop.EventCamera`. */

import { type Point, sigmoid } from "./maths";
import { HALF_WIDTH, type Track } from "./track";

export const ROWS = 12;
export const COLUMNS = 24;
const CONTRAST = 0.15;
const DASH_PERIOD = 1.5;

export interface Pose {
  x: number;
  y: number;
  heading: number;
}

/** How far ahead and to the left each pixel looks. Row 0 is the nearest and column 0 the rightmost. */
export const GROUND: readonly Point[] = Array.from({ length: ROWS * COLUMNS }, (_, pixel) => {
  const ahead = 0.6 * (7 / 0.6) ** (Math.floor(pixel / COLUMNS) / (ROWS - 1));
  return [ahead, ahead * (-0.9 + (1.8 * (pixel % COLUMNS)) / (COLUMNS - 1))];
});

export const dashPeriod = (track: Track): number =>
  track.length / Math.max(1, Math.round(track.length / DASH_PERIOD));

export interface Pixels {
  level: number[];
  on: number[];
  off: number[];
}

function logBrightness(track: Track, { x, y, heading }: Pose): number[] {
  const [cos, sin, period] = [Math.cos(heading), Math.sin(heading), dashPeriod(track)];
  return GROUND.map(([ahead, left]) => {
    const { mileage, distance } = track.nearest(x + ahead * cos - left * sin, y + ahead * sin + left * cos);
    const verge = sigmoid((distance - HALF_WIDTH) / 0.12);
    const painted = sigmoid(6 * Math.sin((2 * Math.PI * mileage) / period));
    const dash = sigmoid((0.08 - distance) / 0.03) * painted;
    return Math.log(0.12 + 0.7 * verge + 0.6 * dash * (1 - verge));
  });
}

export function open(track: Track, pose: Pose): Pixels {
  const level = logBrightness(track, pose);
  return { level, on: level.map(() => 0), off: level.map(() => 0) };
}

export function expose({ level }: Pixels, track: Track, pose: Pose): Pixels {
  const change = logBrightness(track, pose).map((now, pixel) => now - level[pixel]);
  const on = change.map((each) => Number(each - CONTRAST >= 0));
  const off = change.map((each) => Number(-each - CONTRAST >= 0));
  return { level: level.map((each, pixel) => each + CONTRAST * (on[pixel] - off[pixel])), on, off };
}
