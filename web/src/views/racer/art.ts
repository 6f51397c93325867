/** The car and its camera. On the road they are in metres with y up. */

import type { Camera, Pose } from "../../sim/camera";
import { fill, type Pen, type Sheet, slab, trace } from "../../ui/surface";
import { ink } from "../../ui/theme";

/** For each pixel, how lately it fired: towards 1 for ON and −1 for OFF. */
export type Afterglow = Float32Array;

const FAINTEST = 0.1;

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
  // The colour is set once for each polarity, since reading one costs more than drawing an event.
  for (const polarity of [1, -1]) {
    pen.fillStyle = ink(polarity > 0 ? "orange" : "blue");
    ground.forEach(([ahead, left], pixel) => {
      if (polarity * afterglow[pixel] < FAINTEST) return;
      const size = 0.07 + 0.025 * ahead;
      pen.globalAlpha = Math.abs(afterglow[pixel]);
      pen.fillRect(ahead - size / 2, left - size / 2, size, size);
    });
  }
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
  sheet: Sheet,
  width: number,
  height: number,
  afterglow: Afterglow,
): void {
  afterglow.forEach((glow, pixel) => {
    const colour = Math.abs(glow) < FAINTEST ? "muted" : glow > 0 ? "orange" : "blue";
    sheet.set(afterglow.length - 1 - pixel, colour, Math.max(FAINTEST, Math.abs(glow)));
  });
  const picture = sheet.finished();
  pen.imageSmoothingEnabled = pen.canvas.width < picture.width;
  pen.drawImage(picture, 0, 0, width, height);
  const [across, down] = [width / picture.width, height / picture.height];
  const gap = Math.min(1, across / 10, down / 10);
  for (let column = 0; column <= picture.width; column++)
    pen.clearRect(column * across - gap, 0, 2 * gap, height);
  for (let row = 0; row <= picture.height; row++) pen.clearRect(0, row * down - gap, width, 2 * gap);
}
