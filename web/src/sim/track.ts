/** A closed centre line, and random ones, as in `spikeloop.worlds.racer`. */

import { type Circuit, unpackRows } from "../data";
import { clamp, mix, type Point, type Random, wrap } from "./maths";

export const HALF_WIDTH = 0.8;
const POINTS = 128;
const DEEPEST_DENT = 0.65;
/** How far along the line from its last place the car is looked for. */
const REACH = 3;
/** This far past the road's edge, the verge's brightness is the same to the last digit. */
const SHADED = 4.5;

export interface Segment {
  index: number;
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
  /** Of the road, on that side. */
  halfWidth: number;
}

export class Track {
  readonly segments: Segment[];
  readonly length: number;
  readonly startHeading: number;

  readonly widest: number;

  /** `halfWidths` has, for each point, the one to the right and the one to the left. */
  constructor(
    readonly points: readonly Point[],
    readonly halfWidths: readonly Point[] = points.map(() => [HALF_WIDTH, HALF_WIDTH]),
    readonly name = "",
  ) {
    this.widest = halfWidths.reduce((most, sides) => Math.max(most, ...sides), 0);
    let total = 0;
    this.segments = points.map(([x, y], index) => {
      const [nextX, nextY] = points[(index + 1) % points.length];
      const length = Math.hypot(nextX - x, nextY - y);
      total += length;
      const [forwardX, forwardY] = [(nextX - x) / length, (nextY - y) / length];
      return { index, x, y, forwardX, forwardY, length, mileage: total - length };
    });
    this.length = total;
    this.startHeading = Math.atan2(points[1][1] - points[0][1], points[1][0] - points[0][0]);
  }

  /** The shorter way round from one mileage to another, negative if that is backwards. */
  gap(start: number, end: number): number {
    return wrap(end - start, this.length);
  }

  /** The segments that can shade the ground within `radius` of a point. */
  shading(x: number, y: number, radius: number): Segment[] {
    const near = this.segments.filter(
      (each) => squaredDistance(each, x, y) <= (radius + this.widest + SHADED) ** 2,
    );
    return near.length ? near : this.segments.slice(0, 1);
  }

  nearest(x: number, y: number, among: readonly Segment[] = this.segments): Place {
    let least = Infinity;
    let best = among[0];
    for (const segment of among) {
      const squared = squaredDistance(segment, x, y);
      if (squared < least) {
        least = squared;
        best = segment;
      }
    }
    const ahead = (x - best.x) * best.forwardX + (y - best.y) * best.forwardY;
    const left = (y - best.y) * best.forwardX - (x - best.x) * best.forwardY;
    return {
      mileage: best.mileage + clamp(ahead, 0, best.length),
      distance: Math.sqrt(least + 1e-6),
      halfWidth: this.halfWidthAt(best.index, ahead / best.length, left),
    };
  }

  private halfWidthAt(index: number, share: number, left: number): number {
    const next = (index + 1) % this.points.length;
    // A point that is nearest to a corner is on the outside of its turn, however sharp that is.
    const turn = share < 0 ? this.turnAt(index) : share > 1 ? this.turnAt(next) : 0;
    const side = Number(Math.abs(turn) > 1 ? turn < 0 : left > 0);
    return mix(this.halfWidths[index][side], this.halfWidths[next][side], clamp(share, 0, 1));
  }

  private turnAt(index: number): number {
    const [from, to] = [this.segments.at(index - 1) as Segment, this.segments[index]];
    const across = from.forwardX * to.forwardY - from.forwardY * to.forwardX;
    return Math.atan2(across, from.forwardX * to.forwardX + from.forwardY * to.forwardY);
  }

  /** Only near the last place, so that a short cut to another stretch earns nothing. */
  nearestAround(mileage: number, x: number, y: number): Place {
    const near = this.segments.filter(
      (each) => Math.abs(this.gap(mileage, each.mileage + each.length / 2)) - each.length / 2 <= REACH,
    );
    return this.nearest(x, y, near);
  }
}

function squaredDistance(segment: Segment, x: number, y: number): number {
  const dx = x - segment.x;
  const dy = y - segment.y;
  const ahead = dx * segment.forwardX + dy * segment.forwardY;
  const left = dy * segment.forwardX - dx * segment.forwardY;
  const over = ahead - clamp(ahead, 0, segment.length);
  return over * over + left * left;
}

export function trackOf({ name, points, halfWidths }: Circuit): Track {
  const [line, widths] = [points, halfWidths].map((packed) =>
    unpackRows(packed, packed.length / 2).map(([first, second]): Point => [first, second]),
  );
  return new Track(line, widths, name);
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
