/** The drone's readings and physics, as in `spikeloop.worlds.Drone`. */

import type { Live } from "../data";
import { ControlLoop } from "./loop";
import { clamp } from "./maths";

export const HALF_HEIGHT = 1.5;
export const ARRIVAL_RADIUS = 0.15;
const GRAVITY = 9.81;
const SIGHT = 1.5;
const BOUNCE = 0.3;
const BODY = { mass: 1, arm: 0.25, inertia: 0.04, drag: 0.3, spin_drag: 0.02 };

export interface DroneState {
  x: number;
  y: number;
  vx: number;
  vy: number;
  angle: number;
  spin: number;
  targetX: number;
  targetY: number;
  halfWidth: number;
}

export const AT_REST: Readonly<DroneState> = {
  x: 0,
  y: 0,
  vx: 0,
  vy: 0,
  angle: 0,
  spin: 0,
  targetX: 0,
  targetY: 0,
  halfWidth: 2.5,
};

export const distanceOf = (state: DroneState): number =>
  Math.hypot(state.targetX - state.x, state.targetY - state.y);

export type Side = "floor" | "ceiling" | "left wall" | "right wall";

/** The side of the box that has just stopped the drone, if one has. */
export function touching({ x, y, halfWidth }: DroneState): Side | undefined {
  if (Math.abs(y) >= HALF_HEIGHT) return y < 0 ? "floor" : "ceiling";
  if (Math.abs(x) >= halfWidth) return x < 0 ? "left wall" : "right wall";
  return undefined;
}

export class Flight {
  readonly loop: ControlLoop;
  readonly body: typeof BODY;
  /** Each step makes a new one, so a caller may keep it. */
  state: DroneState = { ...AT_REST };

  constructor(
    readonly controller: Live,
    silenced?: Uint8Array,
  ) {
    this.loop = new ControlLoop(controller, silenced);
    this.body = { ...BODY, ...controller.parameters };
  }

  /** Of each rotor. */
  get hoverThrust(): number {
    return (this.body.mass * GRAVITY) / 2;
  }

  start(state: DroneState): void {
    this.state = { ...state };
    this.loop.reset();
  }

  /** Move the target, but not so near a wall that the drone would lean on it. */
  aim(x: number, y: number): void {
    const [across, up] = [this.state.halfWidth - ARRIVAL_RADIUS, HALF_HEIGHT - ARRIVAL_RADIUS];
    this.state.targetX = clamp(x, -across, across);
    this.state.targetY = clamp(y, -up, up);
  }

  gust(vx: number, vy: number, spin: number): void {
    this.state.vx += vx;
    this.state.vy += vy;
    this.state.spin += spin;
  }

  step(): void {
    const { state, body } = this;
    const { dt } = this.controller;
    const [sin, cos] = [Math.sin(state.angle), Math.cos(state.angle)];
    const way = [state.targetX - state.x, state.targetY - state.y].map((each) => clamp(each, -SIGHT, SIGHT));
    const [left, right] = this.loop.step([...way, state.vx, state.vy, sin, cos, state.spin]);

    const forceX = (left + right) * -sin - body.drag * state.vx;
    const forceY = (left + right) * cos - body.drag * state.vy - body.mass * GRAVITY;
    const torque = (right - left) * body.arm - body.spin_drag * state.spin;
    const spin = state.spin + (dt * torque) / body.inertia;
    const [x, vx] = moved(state.x, state.vx + (dt * forceX) / body.mass, state.halfWidth, dt);
    const [y, vy] = moved(state.y, state.vy + (dt * forceY) / body.mass, HALF_HEIGHT, dt);
    this.state = { ...state, x, y, vx, vy, spin, angle: state.angle + dt * spin };
  }
}

function moved(from: number, velocity: number, wall: number, dt: number): [place: number, velocity: number] {
  const place = from + dt * velocity;
  return [clamp(place, -wall, wall), Math.abs(place) > wall ? -BOUNCE * velocity : velocity];
}
