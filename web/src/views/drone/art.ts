/** The drone and its box, in metres with y up. */

import { ARRIVAL_RADIUS, type DroneState, HALF_HEIGHT, type Side } from "../../sim/drone";
import { sum } from "../../sim/maths";
import type { Moment } from "../../sim/recovery";
import { drawPlot, label } from "../../ui/charts";
import { swatch } from "../../ui/dom";
import { fill, oval, type Pen, slab, stroke, trace } from "../../ui/surface";
import { type Colour, ink } from "../../ui/theme";

const ROTORS: readonly Colour[] = ["orange", "blue"];
const ARM = 0.25;
/** The walls stop the drone's middle, so its body needs this much room beyond them. */
export const MARGIN = 0.17;
/** From the drone's middle to its feet. The box is drawn this much larger, so that they land on its floor. */
const LEGS = 0.125;
/** The direction from each side into the box. */
const INWARDS: Record<Side, number> = {
  floor: Math.PI / 2,
  ceiling: -Math.PI / 2,
  "left wall": 0,
  "right wall": Math.PI,
};

export const pixelsPerMetre = (height: number): number => height / (2 * (HALF_HEIGHT + MARGIN));

export function enterBox(pen: Pen, width: number, height: number, scale: number): void {
  pen.translate(width / 2, height / 2);
  pen.scale(scale, -scale);
}

/** The floor, the walls and the ceiling, around a dot every quarter of a metre. */
export function drawBox(pen: Pen, halfWidth: number, scale: number): void {
  const [right, top] = [halfWidth + LEGS, HALF_HEIGHT + LEGS];
  slab(pen, -right, -top, 2 * right, 2 * top, 0);
  stroke(pen, ink("muted", 0.3), 1 / scale);
  trace(pen, [
    [-right, -top],
    [right, -top],
  ]);
  stroke(pen, ink("muted"), 2 / scale);
  const [across, up] = [halfWidth, HALF_HEIGHT].map((half) => Math.floor(4 * half));
  for (let column = -across; column <= across; column++) {
    for (let row = -up; row <= up; row++) {
      const major = column % 4 === 0 && row % 4 === 0;
      oval(pen, column / 4, row / 4, (major ? 1.6 : 1) / scale);
      fill(pen, ink("muted", major ? 0.5 : 0.22));
    }
  }
}

/** A burst wherever the drone hit the box. */
export function drawHits(pen: Pen, moments: readonly Moment[], scale: number): void {
  for (const { state, hit } of moments) {
    if (!hit) continue;
    pen.save();
    pen.translate(state.x, state.y);
    pen.rotate(INWARDS[hit]);
    pen.translate(-LEGS, 0);
    for (const angle of [-1.2, -0.6, 0, 0.6, 1.2]) {
      trace(
        pen,
        [7, 16].map((pixels) => [(pixels / scale) * Math.cos(angle), (pixels / scale) * Math.sin(angle)]),
      );
      stroke(pen, ink("pink"), 2 / scale);
    }
    pen.restore();
  }
}

export function drawTarget(pen: Pen, { targetX, targetY }: DroneState, scale: number): void {
  oval(pen, targetX, targetY, ARRIVAL_RADIUS);
  fill(pen, ink("pink", 0.12));
  stroke(pen, ink("pink"), 1.5 / scale);
  oval(pen, targetX, targetY, 2.5 / scale);
  fill(pen, ink("pink"));
}

/** `thrust` is each rotor's share of its most. */
export function drawDrone(pen: Pen, { x, y, angle }: DroneState, thrust: readonly number[], alpha = 1): void {
  pen.save();
  pen.globalAlpha = alpha;
  pen.translate(x, y);
  pen.rotate(angle);
  [-ARM, ARM].forEach((side, rotor) => {
    const reach = 0.62 * thrust[rotor];
    const wash = pen.createLinearGradient(0, 0.07, 0, 0.07 - reach);
    wash.addColorStop(0, ink(ROTORS[rotor], 0.7));
    wash.addColorStop(1, ink(ROTORS[rotor], 0));
    trace(pen, [
      [side - 0.1, 0.07],
      [side - 0.05, 0.07 - reach],
      [side + 0.05, 0.07 - reach],
      [side + 0.1, 0.07],
    ]);
    fill(pen, wash);
    slab(pen, side - 0.026, -0.026, 0.052, 0.1, 0.016);
    fill(pen, ink("text"));
    oval(pen, side, 0.08, 0.135, 0.014);
    fill(pen, ink(ROTORS[rotor]));
    trace(pen, [
      [0.22 * side, -0.03],
      [0.42 * side, -0.115],
      [0.54 * side, -0.115],
    ]);
    stroke(pen, ink("muted"), 0.016);
  });
  slab(pen, -ARM, -0.014, 2 * ARM, 0.028, 0.014);
  fill(pen, ink("text"));
  slab(pen, -0.1, -0.05, 0.2, 0.11, 0.05);
  fill(pen, ink("text"));
  slab(pen, -0.062, -0.016, 0.124, 0.046, 0.023);
  fill(pen, ink("stage"));
  oval(pen, 0, 0.007, 0.014);
  fill(pen, ink("accent"));
  pen.restore();
}

export interface ThrustScale {
  hover: number;
  most: number;
  span: number;
}

export function drawThrust(
  pen: Pen,
  width: number,
  height: number,
  moments: Moment[],
  scale: ThrustScale,
): void {
  const { span, hover, most } = scale;
  const lane = (height - 6) / 2;
  ROTORS.forEach((colour, rotor) => {
    const lines = [{ colour, values: moments.map(({ thrust }) => thrust[rotor]) }];
    drawPlot(pen, width, lane, { span, low: 0, high: most, unit: "N", guide: hover, bars: true, lines });
    label(pen, "hover", lane * (1 - hover / most), width);
    pen.translate(0, lane + 6);
  });
}

/** Each rotor's share of its most, over the last few steps: a single step's would flicker. */
export function recentThrust(moments: readonly Moment[], most: number): number[] {
  const recent = moments.slice(-8);
  return ROTORS.map(
    (_, rotor) => sum(recent.map(({ thrust }) => thrust[rotor])) / (most * recent.length || 1),
  );
}

export const rotorSwatches = (): HTMLElement[] => [swatch(ROTORS[0], "left"), swatch(ROTORS[1], "right")];
