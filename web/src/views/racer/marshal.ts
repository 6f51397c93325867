/** Times the laps, and says when the car has left the road for good. */

import type { Drive } from "../../sim/racer";

/** A car may cut a corner. One that stays on the verge for this many seconds is not coming back. */
const PATIENCE = 2;

export class Marshal {
  /** In seconds, on this track. */
  laps: number[] = [];
  offs = 0;
  private lapsOfThisRun = 0;
  private steps = 0;
  private stepsOff = 0;

  constructor(private readonly drive: Drive) {}

  get lapTime(): number {
    return this.steps * this.drive.controller.dt;
  }

  newTrack(): void {
    this.laps = [];
    this.offs = 0;
    this.restart();
  }

  restart(): void {
    this.lapsOfThisRun = this.steps = this.stepsOff = 0;
  }

  /** Call after each step. */
  watch(): "lap" | "off" | undefined {
    const { drive } = this;
    this.steps++;
    this.stepsOff = drive.offRoad ? this.stepsOff + 1 : 0;
    if (drive.lost || this.stepsOff * drive.controller.dt > PATIENCE) {
      this.offs++;
      return "off";
    }
    if (drive.state.covered < (this.lapsOfThisRun + 1) * drive.track.length) return undefined;
    this.laps.push(this.lapTime);
    this.lapsOfThisRun++;
    this.steps = 0;
    return "lap";
  }
}
