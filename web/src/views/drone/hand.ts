/** The user's part: pointing at a target, and grabbing and throwing the drone. */

import { type Flight, HALF_HEIGHT } from "../../sim/drone";
import { apart, clamp, type Point } from "../../sim/maths";
import { pointerIn } from "../../ui/dom";

const GRAB_RADIUS = 0.4;
const FASTEST_THROW = 10;
/** The seconds of the hand's motion that make a throw. */
const SWING = 0.12;
/** For so many seconds after a throw the pointer sets no target, or the throw would move it. */
const FOLLOW_THROUGH = 0.6;
const ARROWS: Record<string, Point> = {
  ArrowLeft: [-0.25, 0],
  ArrowRight: [0.25, 0],
  ArrowUp: [0, 0.25],
  ArrowDown: [0, -0.25],
};

export class Hand {
  /** Whether the user has done anything here yet. */
  used = false;
  private grip?: { pointer: number; offset: Point; angle: number; swing: { at: Point; time: number }[] };
  private followsThroughUntil = 0;

  constructor(
    element: HTMLElement,
    private readonly flight: Flight,
    inMetres: (pixel: Point) => Point,
    private readonly thrown: () => void,
  ) {
    const place = (event: PointerEvent): Point => inMetres(pointerIn(element, event));
    const onDrone = (at: Point): boolean => apart(at, [flight.state.x, flight.state.y]) < GRAB_RADIUS;

    element.addEventListener("pointerdown", (event) => {
      if (this.grip || event.button) return;
      const [at, { x, y, angle }] = [place(event), flight.state];
      this.used = true;
      element.setPointerCapture(event.pointerId);
      if (!onDrone(at)) return this.aim(at);
      this.grip = { pointer: event.pointerId, offset: [at[0] - x, at[1] - y], angle, swing: [] };
      this.drag(at, event.timeStamp / 1000);
    });
    element.addEventListener("pointermove", (event) => {
      const [at, time] = [place(event), event.timeStamp / 1000];
      element.style.cursor = this.grip ? "grabbing" : onDrone(at) ? "grab" : "";
      if (this.grip?.pointer === event.pointerId) this.drag(at, time);
      else if (!this.grip && time > this.followsThroughUntil) this.aim(at);
    });
    // Or the target would be left on the wall through which the mouse went to a button.
    element.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && this.aim([0, 0]));
    for (const ending of ["pointerup", "pointercancel"] as const) {
      element.addEventListener(ending, (event) => {
        if (this.grip?.pointer === event.pointerId) this.release(event.timeStamp / 1000);
      });
    }
    element.addEventListener("keydown", (event) => {
      if (!(event.key in ARROWS)) return;
      event.preventDefault();
      this.aim([flight.state.targetX + ARROWS[event.key][0], flight.state.targetY + ARROWS[event.key][1]]);
    });
  }

  get holding(): boolean {
    return this.grip !== undefined;
  }

  /** Overrule the physics while the drone is held. */
  hold(): void {
    if (!this.grip) return;
    const { offset, angle, swing } = this.grip;
    const [{ at }, { state }] = [swing[swing.length - 1], this.flight];
    state.x = clamp(at[0] - offset[0], -state.halfWidth, state.halfWidth);
    state.y = clamp(at[1] - offset[1], -HALF_HEIGHT, HALF_HEIGHT);
    Object.assign(state, { angle, vx: 0, vy: 0, spin: 0 });
  }

  private aim([x, y]: Point): void {
    this.used = true;
    this.flight.aim(x, y);
  }

  private drag(at: Point, time: number): void {
    if (!this.grip) return;
    const { swing } = this.grip;
    swing.push({ at, time });
    while (swing.length > 2 && swing[0].time < time - SWING) swing.shift();
    this.hold();
  }

  private release(time: number): void {
    if (!this.grip) return;
    const { offset, swing } = this.grip;
    const [first, last] = [swing[0], swing[swing.length - 1]];
    // A hand that had stopped only drops it.
    if (time - last.time < SWING) {
      const duration = Math.max(last.time - first.time, apart(first.at, last.at) / FASTEST_THROW, 1e-3);
      const [vx, vy] = [0, 1].map((axis) => (last.at[axis] - first.at[axis]) / duration);
      // Held off its middle it tumbles, as a thrown stick does.
      this.flight.gust(vx, vy, clamp(8 * (offset[0] * vy - offset[1] * vx) - vx, -20, 20));
      if (vx || vy) this.thrown();
    }
    this.grip = undefined;
    this.followsThroughUntil = time + FOLLOW_THROUGH;
  }
}
