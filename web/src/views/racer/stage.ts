/** The road from above, on which the user can also draw a new one. */

import type { Pose } from "../../sim/camera";
import { between, bounds, type Point } from "../../sim/maths";
import type { Drive } from "../../sim/racer";
import { remember } from "../../ui/charts";
import { el, pointerIn } from "../../ui/dom";
import { fill, outdate, oval, type Pen, Surface, stroke, trace, trail } from "../../ui/surface";
import { ink } from "../../ui/theme";
import { type Afterglow, drawCar, drawSight } from "./art";
import { drawRoad } from "./road";

const TRAIL_STEPS = 120;
/** Metres around the centre line. */
const VERGE = 1.4;
const MARKER = 4;
/** The height of the close-up, in metres. */
const CLOSE_UP = 9.5;
/** Faint, so that this step's events stand out from the last one's. */
const AFTERGLOW = 0.35;

export class RacerStage {
  readonly element: HTMLElement;
  /** A second picture, which follows the car. */
  readonly closeUp: Surface;
  readonly afterglow: Afterglow;
  /** The stroke so far, while the user draws. */
  private sketch?: Point[];
  private readonly road: Surface;
  private readonly action: Surface;
  private path: Pose[] = [];
  private fraction = 1;

  /** `drawn` gets a finished stroke, in pixels with y up. */
  constructor(
    private readonly drive: Drive,
    drawn: (stroke: Point[]) => void,
  ) {
    this.afterglow = new Float32Array(drive.camera.ground.length);
    this.road = new Surface("behind", "", (pen, width, height) => {
      pen.globalAlpha = this.sketch ? 0.12 : 1;
      this.enterMap(pen, width, height);
      drawRoad(pen, drive.track);
    });
    this.action = new Surface("behind", "The track and the car, from above", (pen, width, height) => {
      if (this.sketch) return paintSketch(pen, this.sketch);
      const scale = this.enterMap(pen, width, height);
      this.paintCar(pen);
      // On a whole circuit, the car itself is too small to find.
      if (scale > 2 * MARKER) return;
      oval(pen, this.pose.x, this.pose.y, MARKER / scale);
      fill(pen, ink("pink"));
    });
    this.closeUp = new Surface(
      "behind",
      "The car from close by, with its events on the road",
      (pen, width, height) => {
        const { x, y, heading } = this.pose;
        pen.translate(width / 2, 0.8 * height);
        pen.scale(height / CLOSE_UP, -height / CLOSE_UP);
        pen.rotate(Math.PI / 2 - heading);
        pen.translate(-x, -y);
        drawRoad(pen, drive.track, drive.track.shading(x, y, CLOSE_UP * Math.hypot(width / height / 2, 0.8)));
        this.paintCar(pen);
      },
    );
    this.element = el("div", { class: "stage" }, this.road.element, this.action.element);

    const { element } = this;
    element.addEventListener("pointerdown", (event) => {
      if (!event.isPrimary || event.button) return;
      element.setPointerCapture(event.pointerId);
      this.setSketch([pointerIn(element, event)]);
    });
    element.addEventListener("pointermove", (event) => {
      if (event.isPrimary) this.sketch?.push(pointerIn(element, event));
    });
    element.addEventListener("pointerup", (event) => {
      const { sketch } = this;
      if (!event.isPrimary || !sketch) return;
      this.setSketch(undefined);
      drawn(sketch.map(([x, y]) => [x, -y]));
    });
    element.addEventListener("pointercancel", () => this.setSketch(undefined));
  }

  get drawing(): boolean {
    return this.sketch !== undefined;
  }

  private setSketch(sketch: Point[] | undefined): void {
    this.sketch = sketch;
    outdate([this.road, this.action]);
  }

  restart(): void {
    this.path = [];
    this.afterglow.fill(0);
    outdate([this.road, this.action]);
  }

  step(): void {
    const { x, y, heading, pixels } = this.drive.state;
    remember(this.path, { x, y, heading }, TRAIL_STEPS);
    this.afterglow.forEach((glow, pixel) => {
      this.afterglow[pixel] = pixels.on[pixel] - pixels.off[pixel] || AFTERGLOW * glow;
    });
  }

  animate(fraction: number): void {
    this.fraction = fraction;
    outdate([this.action, this.closeUp]);
  }

  /** Gives the pixels in a metre. */
  private enterMap(pen: Pen, width: number, height: number): number {
    const map = bounds(this.drive.track.points);
    const scale = Math.min(width / (map.width + 2 * VERGE), height / (map.height + 2 * VERGE));
    pen.translate(width / 2, height / 2);
    pen.scale(scale, -scale);
    pen.translate(-map.middle[0], -map.middle[1]);
    return scale;
  }

  private get pose(): Pose {
    const { state } = this.drive;
    return between(this.path.at(-2) ?? state, state, ["x", "y", "heading"], this.fraction);
  }

  private paintCar(pen: Pen): void {
    const { pose } = this;
    const path = [...this.path.slice(0, -1), pose].map(({ x, y }): Point => [x, y]);
    trail(pen, path, (alpha) => ink("pink", alpha), 0.14);
    drawSight(pen, this.drive.camera, pose, this.afterglow);
    drawCar(pen, pose, this.drive.loop.applied[0]);
  }
}

function paintSketch(pen: Pen, sketch: readonly Point[]): void {
  trace(pen, sketch);
  stroke(pen, ink("kerb"), 20);
  stroke(pen, ink("road"), 16);
}
