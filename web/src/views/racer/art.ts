/** The road, the car and its camera. The first two are in metres with y up. */

import { COLUMNS, dashPeriod, GROUND, type Pose, ROWS } from "../../sim/camera";
import { HALF_WIDTH, type Track } from "../../sim/track";
import { fill, type Pen, slab, stroke, trace } from "../../ui/surface";
import { ink } from "../../ui/theme";

/** For each pixel, how lately it fired: towards 1 for ON and −1 for OFF. */
export type Afterglow = Float32Array;

const eventInk = (glow: number): string => ink(glow > 0 ? "orange" : "blue", Math.abs(glow));

function enter(pen: Pen, { x, y, heading }: Pose): void {
  pen.save();
  pen.translate(x, y);
  pen.rotate(heading);
}

export function drawRoad(pen: Pen, track: Track): void {
  trace(pen, track.points);
  pen.closePath();
  stroke(pen, ink("kerb", 0.14), 2 * HALF_WIDTH + 0.9);
  stroke(pen, ink("kerb"), 2 * HALF_WIDTH + 0.14);
  stroke(pen, ink("road"), 2 * HALF_WIDTH);
  pen.lineCap = "butt";
  stroke(pen, ink("paint", 0.55), 0.08, [dashPeriod(track) / 2]);

  enter(pen, { x: track.points[0][0], y: track.points[0][1], heading: track.startHeading });
  const square = HALF_WIDTH / 4;
  pen.fillStyle = ink("paint");
  for (let across = 0; across < 8; across++) {
    pen.fillRect(-(across % 2) * square, across * square - HALF_WIDTH, square, square);
  }
  pen.restore();
}

/** What the camera covers, with each event where its pixel looks. */
export function drawSight(pen: Pen, pose: Pose, afterglow: Afterglow): void {
  enter(pen, pose);
  const beam = pen.createLinearGradient(0, 0, GROUND[GROUND.length - 1][0], 0);
  beam.addColorStop(0, ink("muted", 0.22));
  beam.addColorStop(1, ink("muted", 0));
  trace(pen, [[0, 0], GROUND[GROUND.length - COLUMNS], GROUND[GROUND.length - 1]]);
  fill(pen, beam);
  GROUND.forEach(([ahead, left], pixel) => {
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
export function drawPixels(pen: Pen, width: number, height: number, afterglow: Afterglow): void {
  const [across, down] = [width / COLUMNS, height / ROWS];
  afterglow.forEach((glow, pixel) => {
    const [column, row] = [COLUMNS - 1 - (pixel % COLUMNS), ROWS - 1 - Math.floor(pixel / COLUMNS)];
    pen.fillStyle = Math.abs(glow) < 0.1 ? ink("muted", 0.1) : eventInk(glow);
    pen.fillRect(column * across + 1, row * down + 1, across - 2, down - 2);
  });
}
