/** What ordinary sensors and actuators do to a signal, as in `core/signal_flaws.py`. */

import type { Action, ActuatorFlaws, Live } from "../data";
import { clamp, normal } from "./maths";

const scatter = (deviation: number): number => deviation && deviation * normal();

/** A tie goes away from 0. */
const rounded = (value: number, quantum: number): number =>
  quantum ? quantum * Math.sign(value) * Math.round(Math.abs(value) / quantum) : value;

export class Sensors {
  private offsets: number[] = [];
  private last?: number[];

  constructor(private readonly controller: Live) {
    this.reset();
  }

  reset(): void {
    const { readings, sensors } = this.controller;
    this.offsets = readings.flatMap(({ count }, index) =>
      Array.from({ length: count }, () => scatter(sensors[index].bias)),
    );
    this.last = undefined;
  }

  read(values: readonly number[]): number[] {
    const { dt, readings, sensors, outlierSize } = this.controller;
    const { last, offsets } = this;
    const sensed: number[] = [];
    readings.forEach(({ count, typical }, index) => {
      const flaws = sensors[index];
      const held = flaws.drops && Math.random() < flaws.drops ? last : undefined;
      for (let at = sensed.length, end = at + count; at < end; at++) {
        if (last) offsets[at] += scatter(flaws.drift * Math.sqrt(dt));
        let value = values[at] + offsets[at] + scatter(flaws.noise);
        if (flaws.outliers && Math.random() < flaws.outliers) {
          value += outlierSize * typical * (2 * Math.random() - 1);
        }
        sensed.push(held ? held[at] : rounded(value, flaws.reading_quantisation));
      }
    });
    this.last = sensed;
    return sensed;
  }
}

/** What is left of a command after quantisation and the dead band. */
export function actuated({ low, high }: Action, flaws: ActuatorFlaws, command: number): number {
  const { action_quantisation: quantum, dead_band: band } = flaws;
  const zero = clamp(0, low, high);
  const level = quantum ? clamp(zero + rounded(command - zero, quantum), low, high) : command;
  return band ? zero + (level - clamp(level, zero - band, zero + band)) : level;
}
