/** The drone's three recovery trials. */

import { ARRIVAL_RADIUS, AT_REST, type DroneState, distanceOf, type Flight } from "./drone";

export const RECOVERY_SECONDS = 3;
const UPRIGHT_COSINE = 0.9;

export const RECOVERIES: Record<string, DroneState> = {
  "Upside down": { ...AT_REST, x: -1, y: 0.5, angle: 3.1 },
  "Thrown and spinning": { ...AT_REST, x: -1.5, vx: 4, vy: 2, spin: 12 },
  "Falling sideways": { ...AT_REST, x: 1, y: 1, vy: -2, angle: 1.57 },
};

export interface Moment {
  state: DroneState;
  spikes: Uint8Array;
  thrust: number[];
}

export function fly(flight: Flight): Moment {
  flight.step();
  return { state: flight.state, spikes: flight.loop.pilot.spikes, thrust: flight.loop.applied };
}

export interface Recovery {
  moments: Moment[];
  /** In seconds, and infinite if it never happens. */
  upright: number;
  arrived: number;
}

export function recover(flight: Flight, start: DroneState): Recovery {
  const { dt } = flight.controller;
  flight.start(start);
  const moments = Array.from({ length: Math.round(RECOVERY_SECONDS / dt) }, () => fly(flight));
  const endOf = (step: number): number => (step < 0 || step >= moments.length ? Infinity : (step + 1) * dt);
  return {
    moments,
    upright: endOf(moments.findIndex(({ state }) => Math.cos(state.angle) > UPRIGHT_COSINE)),
    arrived: endOf(moments.findLastIndex(({ state }) => distanceOf(state) > ARRIVAL_RADIUS) + 1),
  };
}
