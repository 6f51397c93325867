/** The drone's three recovery trials. */

import {
  ARRIVAL_RADIUS,
  AT_REST,
  type DroneState,
  distanceOf,
  type Flight,
  type Side,
  touching,
} from "./drone";

export const RECOVERY_SECONDS = 3;
const UPRIGHT_COSINE = 0.9;
/** A tumbling drone may be level as time runs out, so staying upright takes at least this many seconds. */
const STEADY = 0.5;

export const RECOVERIES: Record<string, DroneState> = {
  "Upside down": { ...AT_REST, x: -1, y: 0.5, angle: 3.1 },
  "Thrown and spinning": { ...AT_REST, x: -1.5, vx: 4, vy: 2, spin: 12 },
  "Falling sideways": { ...AT_REST, x: 1, y: 1, vy: -2, angle: 1.57 },
};

export interface Moment {
  state: DroneState;
  activity: Float32Array;
  thrust: number[];
  /** The side that the drone hit in this step. Lying against one is no further hit. */
  hit?: Side;
}

export function fly(flight: Flight): Moment {
  const before = touching(flight.state);
  flight.step();
  const { state, loop } = flight;
  const side = touching(state);
  return {
    state,
    activity: loop.pilot.activity,
    thrust: loop.applied,
    hit: side === before ? undefined : side,
  };
}

export const isUpright = ({ angle }: DroneState): boolean => Math.cos(angle) > UPRIGHT_COSINE;

/** Times are in seconds, to the end of a step, and infinite for what never happens. */
export interface Recovery {
  moments: Moment[];
  /** The trials' `upright_s`, which a drone also earns by spinning through level. */
  firstUpright: number;
  /** From here to the end it is upright and off the floor. */
  staysUpright: number;
  arrived: number;
  hits: { side: Side; time: number }[];
}

export function recover(flight: Flight, start: DroneState): Recovery {
  const { dt } = flight.controller;
  flight.start(start);
  const moments = Array.from({ length: Math.round(RECOVERY_SECONDS / dt) }, () => fly(flight));
  const endOf = (step: number): number => (step < 0 || step >= moments.length ? Infinity : (step + 1) * dt);
  const holdsFrom = (test: (state: DroneState) => boolean): number =>
    endOf(moments.findLastIndex(({ state }) => !test(state)) + 1);
  const upright = holdsFrom((state) => isUpright(state) && touching(state) !== "floor");
  return {
    moments,
    firstUpright: endOf(moments.findIndex(({ state }) => isUpright(state))),
    staysUpright: upright <= RECOVERY_SECONDS - STEADY ? upright : Infinity,
    arrived: holdsFrom((state) => distanceOf(state) <= ARRIVAL_RADIUS),
    hits: moments.flatMap(({ hit }, step) => (hit ? [{ side: hit, time: endOf(step) }] : [])),
  };
}
