/** Turns the times of frames into steps of a fixed length, whatever the screen's refresh rate. */

/** A longer wait between frames was a hidden tab or a stall, and is not made up for. */
const LONGEST_FRAME = 0.25;

export class Clock {
  speed = 1;
  paused = false;
  /** How far the next step has come, from 0 to 1, for drawing between two states. */
  fraction = 0;
  private last = -Infinity;

  /** The number of steps of `dt` that are due at the time `now`, in seconds. */
  due(now: number, dt: number): number {
    const elapsed = now - this.last;
    this.last = now;
    if (this.paused || elapsed > LONGEST_FRAME) return 0;
    const owed = this.fraction + (elapsed * this.speed) / dt;
    this.fraction = owed % 1;
    return Math.floor(owed);
  }
}
