/** Times the laps, and keeps count of the car's time off the road, which means what it does in the trials. */

import type { Drive } from "../../sim/racer";

/** A car that stays on the verge for this many seconds is not coming back. */
const PATIENCE = 2;

/** In seconds. */
export interface Lap {
  time: number;
  offRoad: number;
}

export class Marshal {
  /** On this track. */
  laps: Lap[] = [];
  /** How often the car has crossed the edge of this track, however briefly. */
  departures = 0;
  private lapsOfThisRun = 0;
  private steps = 0;
  private stepsOff = 0;
  private stepsOffInARow = 0;

  constructor(private readonly drive: Drive) {}

  /** The lap so far. */
  get lap(): Lap {
    const { dt } = this.drive.controller;
    return { time: this.steps * dt, offRoad: this.stepsOff * dt };
  }

  /** Of the laps that kept to the road, since a short cut is faster. It is infinite if there is none. */
  get bestTime(): number {
    return Math.min(...this.laps.filter((lap) => !lap.offRoad).map((lap) => lap.time));
  }

  newTrack(): void {
    this.laps = [];
    this.departures = 0;
    this.restart();
  }

  restart(): void {
    this.lapsOfThisRun = this.steps = this.stepsOff = this.stepsOffInARow = 0;
  }

  /** Call after each step. */
  watch(): "lap" | "lost" | undefined {
    const { drive } = this;
    this.steps++;
    this.stepsOff += Number(drive.offRoad);
    this.stepsOffInARow = drive.offRoad ? this.stepsOffInARow + 1 : 0;
    if (this.stepsOffInARow === 1) this.departures++;
    if (drive.lost || this.stepsOffInARow * drive.controller.dt > PATIENCE) return "lost";
    if (drive.state.covered < (this.lapsOfThisRun + 1) * drive.track.length) return undefined;
    this.laps.push(this.lap);
    this.lapsOfThisRun++;
    this.steps = this.stepsOff = 0;
    return "lap";
  }
}
