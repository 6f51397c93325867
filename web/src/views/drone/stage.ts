/** The box that the drone flies in, which takes the shape of the window. */

import { type Flight, HALF_HEIGHT } from "../../sim/drone";
import { between, clamp, type Point } from "../../sim/maths";
import type { Moment } from "../../sim/recovery";
import { el, reducedMotion } from "../../ui/dom";
import { type Pen, Surface, stroke, trace, trail } from "../../ui/surface";
import { ink } from "../../ui/theme";
import {
  drawBox,
  drawDrone,
  drawHits,
  drawTarget,
  enterBox,
  MARGIN,
  pixelsPerMetre,
  recentThrust,
} from "./art";
import { Hand } from "./hand";

const TRAIL_STEPS = 140;
const WIND_SECONDS = 0.5;

export class DroneStage {
  readonly element: HTMLElement;
  readonly hand: Hand;
  private readonly action: Surface;
  private fraction = 1;
  private wind = { direction: 0, age: Infinity };

  constructor(
    private readonly flight: Flight,
    private readonly history: readonly Moment[],
    thrown: () => void,
  ) {
    const grid = new Surface("behind", "", (pen, width, height) => {
      const scale = pixelsPerMetre(height);
      this.fit(width / 2 / scale - MARGIN);
      enterBox(pen, width, height, scale);
      drawBox(pen, flight.state.halfWidth, scale);
    });
    this.action = new Surface("behind", "", (pen, width, height) => this.paint(pen, width, height));
    const label = "The drone's box. The arrow keys move its target.";
    const attributes = { class: "stage", role: "application", tabindex: "0", "aria-label": label };
    this.element = el("div", attributes, grid.element, this.action.element);
    const inMetres = ([x, y]: Point): Point => {
      const scale = pixelsPerMetre(grid.height);
      return [(x - grid.width / 2) / scale, (grid.height / 2 - y) / scale];
    };
    this.hand = new Hand(this.element, flight, inMetres, thrown);
  }

  blow(direction: number): void {
    this.wind = { direction, age: 0 };
  }

  step(): void {
    this.wind.age += this.flight.controller.dt;
  }

  animate(fraction: number): void {
    this.fraction = fraction;
    this.action.stale = true;
  }

  private fit(halfWidth: number): void {
    const { state } = this.flight;
    state.halfWidth = Math.max(halfWidth, 0.5);
    state.x = clamp(state.x, -state.halfWidth, state.halfWidth);
    this.flight.aim(state.targetX, state.targetY);
  }

  private paint(pen: Pen, width: number, height: number): void {
    const { state, controller } = this.flight;
    const scale = pixelsPerMetre(height);
    const before = this.history.at(-2)?.state ?? state;
    const shown = between(before, state, ["x", "y", "angle"], this.fraction);
    enterBox(pen, width, height, scale);
    this.paintWind(pen, scale);
    const path = this.history.slice(-TRAIL_STEPS, -1).map(({ state }): Point => [state.x, state.y]);
    trail(pen, [...path, [shown.x, shown.y]], (alpha) => ink("accent", alpha), 2.5 / scale);
    drawTarget(pen, state, scale);
    drawDrone(pen, shown, recentThrust(this.history, controller.actions[0].high));
    drawHits(pen, this.history.slice(-TRAIL_STEPS), scale);
  }

  private paintWind(pen: Pen, scale: number): void {
    const progress = this.wind.age / WIND_SECONDS;
    if (progress >= 1 || reducedMotion.matches) return;
    pen.save();
    pen.translate(this.flight.state.x, this.flight.state.y);
    pen.rotate(this.wind.direction);
    for (let streak = -5; streak <= 5; streak++) {
      const [head, side] = [4 * progress - 1.4 + 0.6 * Math.sin(7 * streak), (streak * HALF_HEIGHT) / 8];
      trace(pen, [
        [head - 0.7, side],
        [head, side],
      ]);
      stroke(pen, ink("muted", 0.6 * (1 - progress)), 1.5 / scale);
    }
    pen.restore();
  }
}
