/** From readings to what the actuators do: the pilot, behind the delays, lag and noise that it trained with. */

import type { Live } from "../data";
import { normal } from "./maths";
import { Pilot, squash } from "./pilot";

class Delay {
  private readonly steps: number;
  private queue: number[][] = [];

  constructor(seconds: number | undefined, dt: number) {
    this.steps = Math.round((1e6 * (seconds ?? 0)) / dt) / 1e6;
  }

  clear(): void {
    this.queue = [];
  }

  /** What went in that long ago, or `before` if nothing did. Between two steps it is a blend of both. */
  pass(values: number[], before: number[]): number[] {
    const whole = Math.ceil(this.steps);
    if (!this.queue.length) this.queue = Array<number[]>(whole + 1).fill(before);
    this.queue.unshift(values);
    this.queue.pop();
    const newer = whole - this.steps;
    const oldest = this.queue[whole];
    return newer
      ? oldest.map((old, index) => newer * this.queue[whole - 1][index] + (1 - newer) * old)
      : oldest;
  }
}

export class ControlLoop {
  readonly pilot: Pilot;
  applied: number[];
  private readonly resting: number[];
  private readonly noise: number[];
  private readonly sensing: Delay;
  private readonly acting: Delay;
  private readonly kept: number;

  constructor(controller: Live, silenced?: Uint8Array) {
    const { dt, imperfections: flaws } = controller;
    this.pilot = new Pilot(controller, silenced);
    this.applied = this.resting = controller.actions.map((action) => squash(action, 0));
    this.noise = controller.readings.flatMap(({ name, typical, count }) =>
      Array<number>(count).fill(Math.hypot(flaws.noise?.[name] ?? 0, (flaws.relative_noise ?? 0) * typical)),
    );
    this.sensing = new Delay(flaws.reading_delay, dt);
    this.acting = new Delay(flaws.action_delay, dt);
    this.kept = flaws.action_lag ? Math.exp(-dt / flaws.action_lag) : 0;
  }

  reset(): void {
    this.pilot.reset();
    this.sensing.clear();
    this.acting.clear();
    this.applied = this.resting;
  }

  step(readings: readonly number[]): number[] {
    const sensed = readings.map(
      (value, index) => value + (this.noise[index] && this.noise[index] * normal()),
    );
    const command = this.acting.pass(this.pilot.step(this.sensing.pass(sensed, sensed)), this.resting);
    this.applied = command.map((value, index) => this.kept * this.applied[index] + (1 - this.kept) * value);
    return this.applied;
  }
}
