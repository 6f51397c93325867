/** The car's event camera, as in `spikeloop.worlds.racer.view` and `spikeloop.EventCamera`. */

import type { Live } from "../data";
import { type Defect, defectsOf } from "./defects";
import { type Point, sigmoid } from "./maths";
import type { Track } from "./track";

const CONTRAST = 0.15;
const DASH_PERIOD = 1.5;
/** All that the camera covers is within `SIGHT` of the point this far ahead. */
const MIDDLE = 6.3;
const SIGHT = 6.4;

export interface Pose {
  x: number;
  y: number;
  heading: number;
}

export const dashPeriod = (track: Track): number =>
  track.length / Math.max(1, Math.round(track.length / DASH_PERIOD));

export interface Pixels {
  level: number[];
  on: number[];
  off: number[];
}

export class Camera {
  readonly columns: number;
  readonly rows: number;
  /** How far ahead and to the left each pixel looks. Row 0 is the nearest and column 0 the rightmost. */
  readonly ground: readonly Point[];
  private defects: Defect[] = [];

  constructor(private readonly controller: Live) {
    const [columns, rows] = controller.resolution;
    [this.columns, this.rows] = [columns, rows];
    this.ground = Array.from({ length: rows * columns }, (_, pixel) => {
      const ahead = 0.6 * (7 / 0.6) ** (Math.floor(pixel / columns) / (rows - 1));
      return [ahead, ahead * (-0.9 + (1.8 * (pixel % columns)) / (columns - 1))];
    });
  }

  /** Each drive has a sensor of its own. */
  open(track: Track, pose: Pose): Pixels {
    this.defects = defectsOf(this.controller.imperfections, this.controller.dt, this.ground.length);
    const level = this.logBrightness(track, pose);
    return { level, on: level.map(() => 0), off: level.map(() => 0) };
  }

  expose(before: Pixels, track: Track, pose: Pose): Pixels {
    const pixels: Pixels = { level: [], on: [], off: [] };
    const eachWay = ((this.controller.imperfections.shot_rate ?? 0) * this.controller.dt) / 2;
    this.logBrightness(track, pose).forEach((now, pixel) => {
      const { onThreshold, offThreshold, leak, stuck } = this.defects[pixel];
      const [up, down] = [CONTRAST * onThreshold, CONTRAST * offThreshold];
      const level = before.level[pixel] - up * leak;
      const [on, off] = [Number(now - level - up >= 0), Number(level - now - down >= 0)];
      const chance = Math.random();
      const polarity = stuck ?? (on - off || Number(chance < eachWay) - Number(chance >= 1 - eachWay));
      pixels.level.push(level + (up * on - down * off));
      pixels.on.push(Number(polarity > 0));
      pixels.off.push(Number(polarity < 0));
    });
    return pixels;
  }

  private logBrightness(track: Track, { x, y, heading }: Pose): number[] {
    const [cos, sin, period] = [Math.cos(heading), Math.sin(heading), dashPeriod(track)];
    const contrast = this.controller.parameters.road_contrast ?? 1;
    const inSight = track.shading(x + MIDDLE * cos, y + MIDDLE * sin, SIGHT);
    return this.ground.map(([ahead, left]) => {
      const place = track.nearest(x + ahead * cos - left * sin, y + ahead * sin + left * cos, inSight);
      const verge = sigmoid((place.distance - place.halfWidth) / 0.12);
      const painted = sigmoid(6 * Math.sin((2 * Math.PI * place.mileage) / period));
      const dash = sigmoid((0.08 - place.distance) / 0.03) * painted;
      return Math.log(0.12 + contrast * (0.7 * verge + 0.6 * dash * (1 - verge)));
    });
  }
}
