/** The quadrotor in flight, seen from above and to one side. Its target is the origin, and z is up. */

import { ARRIVAL_RADIUS } from "../../sim/drone";
import { bounds, type Point, range } from "../../sim/maths";
import { fill, oval, type Pen, stroke, trace } from "../../ui/surface";
import { ink, SERIES } from "../../ui/theme";

type Vector = readonly [x: number, y: number, z: number];

export const ENLARGED = 4;
const HUB = (ENLARGED * 0.043) / Math.SQRT2;
/** In the order of the actions. */
const CORNERS: readonly Point[] = [
  [1, 1],
  [1, -1],
  [-1, -1],
  [-1, 1],
];
const ELEVATION = 0.42;
const ORIGIN: Vector = [0, 0, 0];

const positionOf = ([x, y, z]: Float64Array): Vector => [x, y, z];

/** A point of the body, in the world. */
function placed(pose: Float64Array, [x, y, z]: Vector): Vector {
  const [px, py, pz, i, j, k, w] = pose;
  const [a, b, c] = [2 * (j * z - k * y), 2 * (k * x - i * z), 2 * (i * y - j * x)];
  return [px + x + w * a + j * c - k * b, py + y + w * b + k * a - i * c, pz + z + w * c + i * b - j * a];
}

export class FlightScene {
  private readonly path: Vector[];
  private readonly floor: number;

  private readonly bearing: number;

  /** At a `turn` of 0 radians, the flight starts on the left and is seen from its side. */
  constructor(
    private readonly poses: readonly Float64Array[],
    turn: number,
  ) {
    this.path = poses.map(positionOf);
    this.bearing = Math.PI - Math.atan2(this.path[0][1], this.path[0][0]) + turn;
    this.floor = range([0, ...this.path.map(([, , z]) => z)])[0] - 0.35;
  }

  paintSetting(pen: Pen, width: number, height: number): void {
    const scale = this.enter(pen, width, height);
    const [low, high] = range([0, ...this.path.flatMap((point) => point.slice(0, 2))]);
    const [first, last] = [Math.floor(low - 0.5), Math.ceil(high + 0.5)];
    for (let line = first; line <= last; line += last - first > 6 ? 1 : 0.25) {
      const colour = ink("muted", line % 1 ? 0.1 : 0.28);
      this.line(
        pen,
        [
          [line, first, this.floor],
          [line, last, this.floor],
        ],
        colour,
        1 / scale,
      );
      this.line(
        pen,
        [
          [first, line, this.floor],
          [last, line, this.floor],
        ],
        colour,
        1 / scale,
      );
    }
    this.line(pen, this.path.map(this.shadow), ink("muted", 0.3), 2 / scale);
    this.line(pen, this.path, ink("accent", 0.25), 2 / scale);
    this.line(pen, [ORIGIN, this.shadow(ORIGIN)], ink("pink", 0.4), 1 / scale);
    oval(pen, 0, 0, ARRIVAL_RADIUS);
    fill(pen, ink("pink", 0.12));
    stroke(pen, ink("pink"), 1.5 / scale);
  }

  /** `throttles` is each rotor's share of its top speed. */
  paintMachine(pen: Pen, width: number, height: number, step: number, throttles: number[]): void {
    const scale = this.enter(pen, width, height);
    const [pose, middle] = [this.poses[step], this.path[step]];
    this.line(pen, this.path.slice(0, step + 1), ink("accent"), 2.5 / scale);
    this.line(pen, [middle, this.shadow(middle)], ink("muted", 0.4), 1 / scale);
    CORNERS.forEach(([forward, left], rotor) => {
      const hub = (dx: number, dy: number, dz: number): Vector =>
        placed(pose, [forward * HUB + dx, left * HUB + dy, dz]);
      const angles = Array.from({ length: 25 }, (_, index) => (index * Math.PI) / 12);
      const disc = angles.map((angle) =>
        hub(0.75 * HUB * Math.cos(angle), 0.75 * HUB * Math.sin(angle), 0.03),
      );
      trace(pen, disc.map(this.shadow).map(this.project));
      fill(pen, ink("muted", 0.14));
      this.line(pen, [hub(0, 0, 0), hub(0, 0, -0.3 * throttles[rotor] ** 2)], ink(SERIES[rotor], 0.35), 0.04);
      this.line(pen, [middle, hub(0, 0, 0), hub(0, 0, 0.03)], ink("text"), 0.02);
      this.line(pen, disc, ink(SERIES[rotor]), 1.5 / scale);
      fill(pen, ink(SERIES[rotor], 0.3));
    });
    this.line(pen, [placed(pose, [-0.02, 0, 0]), placed(pose, [0.04, 0, 0])], ink("text"), 0.06);
  }

  private readonly shadow = ([x, y]: Vector): Vector => [x, y, this.floor];

  private readonly project = ([x, y, z]: Vector): Point => {
    const [cos, sin] = [Math.cos(this.bearing), Math.sin(this.bearing)];
    return [x * cos - y * sin, z * Math.cos(ELEVATION) + (x * sin + y * cos) * Math.sin(ELEVATION)];
  };

  private line(pen: Pen, points: readonly Vector[], colour: string, width: number): void {
    trace(pen, points.map(this.project));
    stroke(pen, colour, width);
  }

  /** Fit the whole flight and its shadow. Returns the pixels in a metre. */
  private enter(pen: Pen, width: number, height: number): number {
    const all = [ORIGIN, ...this.path];
    const seen = bounds([...all, ...all.map(this.shadow)].map(this.project));
    const scale = Math.min(width / (seen.width + 0.8), height / (seen.height + 0.8));
    pen.translate(width / 2, height / 2);
    pen.scale(scale, -scale);
    pen.translate(-seen.middle[0], -seen.middle[1]);
    return scale;
  }
}
