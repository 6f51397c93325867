/** A closed centre line, and random ones, as in `spikeloop.worlds.racer.track`. */

import { clamp, type Point, type Random, wrap } from "./maths";

export const HALF_WIDTH = 0.8;
const POINTS = 128;
const DEEPEST_DENT = 0.65;
/** How far along the line from its last place the car is looked for. */
const REACH = 3;

interface Segment {
  x: number;
  y: number;
  forwardX: number;
  forwardY: number;
  length: number;
  mileage: number;
}

export interface Place {
  mileage: number;
  /** From the centre line. */
  distance: number;
}

export class Track {
  readonly segments: Segment[];
  readonly length: number;
  readonly startHeading: number;

  constructor(readonly points: readonly Point[]) {
    let total = 0;
    this.segments = points.map(([x, y], index) => {
      const [nextX, nextY] = points[(index + 1) % points.length];
      const length = Math.hypot(nextX - x, nextY - y);
      total += length;
      const [forwardX, forwardY] = [(nextX - x) / length, (nextY - y) / length];
      return { x, y, forwardX, forwardY, length, mileage: total - length };
    });
    this.length = total;
    this.startHeading = Math.atan2(points[1][1] - points[0][1], points[1][0] - points[0][0]);
  }

  /** The shorter way round from one mileage to another, negative if that is backwards. */
  gap(start: number, end: number): number {
    return wrap(end - start, this.length);
  }

  nearest(x: number, y: number, among: readonly Segment[] = this.segments): Place {
    let least = Infinity;
    let mileage = 0;
    for (const segment of among) {
      const dx = x - segment.x;
      const dy = y - segment.y;
      const ahead = dx * segment.forwardX + dy * segment.forwardY;
      const left = dy * segment.forwardX - dx * segment.forwardY;
      const along = clamp(ahead, 0, segment.length);
      const squared = (ahead - along) * (ahead - along) + left * left;
      if (squared < least) {
        least = squared;
        mileage = segment.mileage + along;
      }
    }
    return { mileage, distance: Math.sqrt(least + 1e-6) };
  }

  /** Only near the last place, so that a short cut to another stretch earns nothing. */
  nearestAround(mileage: number, x: number, y: number): Place {
    const near = this.segments.filter(
      (each) => Math.abs(this.gap(mileage, each.mileage + each.length / 2)) - each.length / 2 <= REACH,
    );
    return this.nearest(x, y, near);
  }
}

/** A wobbly loop, driven either way round. */
export function randomTrack(bend = 0.9, random: Random = Math.random): Track {
  const draws = Array.from({ length: 11 }, () => random());
  const [size, stretch, side] = [6 + 4 * draws[8], 0.7 + 0.6 * draws[9], draws[10] < 0.5 ? 1 : -1];
  const angles = Array.from({ length: POINTS }, (_, index) => (2 * Math.PI * index) / POINTS);
  const wave = (angle: number, k: number): number =>
    ((draws[k - 2] * bend) / k ** 1.5) * Math.cos(k * angle + 2 * Math.PI * draws[k + 2]);
  const wobble = angles.map((angle) => [2, 3, 4, 5].reduce((total, k) => total + wave(angle, k), 0));
  const easing = DEEPEST_DENT / Math.max(DEEPEST_DENT, -Math.min(...wobble));
  return new Track(
    angles.map((angle, index) => {
      const radius = size * (1 + easing * wobble[index]);
      return [radius * stretch * Math.cos(angle), ((side * radius) / stretch) * Math.sin(angle)];
    }),
  );
}
