/** How each pixel of a real sensor falls short, as in `spikeloop.camera_flaws`. */

import type { Imperfections } from "../data";
import { normal } from "./maths";

const LOWEST_THRESHOLD = 0.1;

export interface Defect {
  onThreshold: number;
  offThreshold: number;
  leak: number;
  /** 1 for a hot pixel, and 0 for a dead one. */
  stuck?: number;
}

export function defectsOf(flaws: Imperfections, dt: number, pixels: number): Defect[] {
  const threshold = (): number => Math.max(LOWEST_THRESHOLD, 1 + (flaws.threshold_spread ?? 0) * normal());
  const defects = Array.from({ length: pixels }, (): Defect => {
    const leak = 2 * Math.random() * (flaws.leak_rate ?? 0) * dt;
    return { onThreshold: threshold(), offThreshold: threshold(), leak };
  });
  const sound = [...defects];
  [flaws.dead_pixels, flaws.hot_pixels].forEach((share, stuck) => {
    for (let left = Math.ceil((share ?? 0) * pixels - 1e-6); left > 0 && sound.length; left--) {
      sound.splice(Math.floor(Math.random() * sound.length), 1)[0].stuck = stuck;
    }
  });
  return defects;
}
