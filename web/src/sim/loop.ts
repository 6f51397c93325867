/** From readings to what the actuators do: the pilot, behind the imperfections that it trained with. */

import type { Live } from "../data";
import { actuated, Sensors } from "./flaws";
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
  private readonly sensors: Sensors;
  private readonly actuate: (commands: number[]) => number[];
  private readonly sensing: Delay;
  private readonly acting: Delay;
  private readonly kept: number;

  constructor(controller: Live, silenced?: Uint8Array) {
    const { dt, actions, actuators, imperfections: flaws } = controller;
    this.pilot = new Pilot(controller, silenced);
    this.sensors = new Sensors(controller);
    this.actuate = (commands) =>
      commands.map((value, index) => actuated(actions[index], actuators[index], value));
    this.applied = this.resting = this.actuate(actions.map((action) => squash(action, 0)));
    this.sensing = new Delay(flaws.reading_delay, dt);
    this.acting = new Delay(flaws.action_delay, dt);
    this.kept = flaws.action_lag ? Math.exp(-dt / flaws.action_lag) : 0;
  }

  reset(): void {
    this.pilot.reset();
    this.sensors.reset();
    this.sensing.clear();
    this.acting.clear();
    this.applied = this.resting;
  }

  step(readings: readonly number[]): number[] {
    const sensed = this.sensors.read(readings);
    const asked = this.pilot.step(this.sensing.pass(sensed, sensed));
    const command = this.acting.pass(this.actuate(asked), this.resting);
    this.applied = command.map((value, index) => this.kept * this.applied[index] + (1 - this.kept) * value);
    return this.applied;
  }
}
