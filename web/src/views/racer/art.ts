/** The car and its camera. On the road they are in metres with y up. */

import type { Camera, Pose } from "../../sim/camera";
import { fill, type Pen, slab, trace } from "../../ui/surface";
import { ink } from "../../ui/theme";

/** For each pixel, how lately it fired: towards 1 for ON and −1 for OFF. */
export type Afterglow = Float32Array;

const eventInk = (glow: number): string => ink(glow > 0 ? "orange" : "blue", Math.abs(glow));

export function enter(pen: Pen, { x, y, heading }: Pose): void {
  pen.save();
  pen.translate(x, y);
  pen.rotate(heading);
}

/** What the camera covers, with each event where its pixel looks. */
export function drawSight(pen: Pen, { ground, columns }: Camera, pose: Pose, afterglow: Afterglow): void {
  enter(pen, pose);
  const beam = pen.createLinearGradient(0, 0, ground[ground.length - 1][0], 0);
  beam.addColorStop(0, ink("muted", 0.22));
  beam.addColorStop(1, ink("muted", 0));
  trace(pen, [[0, 0], ground[ground.length - columns], ground[ground.length - 1]]);
  fill(pen, beam);
  ground.forEach(([ahead, left], pixel) => {
    if (Math.abs(afterglow[pixel]) < 0.1) return;
    const size = 0.07 + 0.025 * ahead;
    pen.fillStyle = eventInk(afterglow[pixel]);
    pen.fillRect(ahead - size / 2, left - size / 2, size, size);
  });
  pen.restore();
}

/** Larger than life, to be seen on a phone. */
export function drawCar(pen: Pen, pose: Pose, steering: number): void {
  enter(pen, pose);
  for (const [along, turn] of [
    [-0.3, 0],
    [0.28, steering],
  ]) {
    for (const side of [-0.27, 0.27]) {
      enter(pen, { x: along, y: side, heading: turn });
      slab(pen, -0.13, -0.07, 0.26, 0.14, 0.04);
      fill(pen, ink("paint"));
      pen.restore();
    }
  }
  slab(pen, -0.5, -0.21, 1.05, 0.42, 0.18);
  fill(pen, ink("pink"));
  slab(pen, -0.18, -0.13, 0.36, 0.26, 0.1);
  fill(pen, ink("road"));
  pen.restore();
}

/** As the driver would see them: far rows on top, and the left on the left. */
export function drawPixels(
  pen: Pen,
  { columns, rows }: Camera,
  width: number,
  height: number,
  afterglow: Afterglow,
): void {
  const [across, down] = [width / columns, height / rows];
  const gap = Math.min(1, across / 10, down / 10);
  afterglow.forEach((glow, pixel) => {
    const [column, row] = [columns - 1 - (pixel % columns), rows - 1 - Math.floor(pixel / columns)];
    pen.fillStyle = Math.abs(glow) < 0.1 ? ink("muted", 0.1) : eventInk(glow);
    pen.fillRect(column * across + gap, row * down + gap, across - 2 * gap, down - 2 * gap);
  });
}
