/** The racer's readings and physics, as in `spikeloop.worlds.Racer`. */

import type { Live } from "../data";
import { Camera, type Pixels, type Pose } from "./camera";
import { ControlLoop } from "./loop";
import type { Place, Track } from "./track";

/** How far past the road's edge the car is lost. */
const RUN_OFF = 1;
const CAR = { wheelbase: 0.4, speed_lag: 0.5 };

export interface RacerState extends Pose {
  speed: number;
  pixels: Pixels;
  place: Place;
  /** Distance along the line since the start. */
  covered: number;
}

export class Drive {
  readonly loop: ControlLoop;
  readonly camera: Camera;
  /** Each step makes a new one, so a caller may keep it. */
  state: RacerState;
  private readonly car: typeof CAR;

  constructor(
    readonly controller: Live,
    public track: Track,
    silenced?: Uint8Array,
  ) {
    this.loop = new ControlLoop(controller, silenced);
    this.camera = new Camera(controller);
    this.car = { ...CAR, ...controller.parameters };
    this.state = atTheStart(track, this.camera);
  }

  get offRoad(): boolean {
    return this.state.place.distance > this.state.place.halfWidth;
  }

  get lost(): boolean {
    return this.state.place.distance > this.state.place.halfWidth + RUN_OFF;
  }

  start(track: Track): void {
    this.track = track;
    this.state = atTheStart(track, this.camera);
    this.loop.reset();
  }

  step(): void {
    const { state, track, car } = this;
    const { dt } = this.controller;
    const [steering, targetSpeed] = this.loop.step([...state.pixels.on, ...state.pixels.off, state.speed]);
    const speed = state.speed + (dt * (targetSpeed - state.speed)) / car.speed_lag;
    const heading = state.heading + (dt * speed * Math.tan(steering)) / car.wheelbase;
    const x = state.x + dt * speed * Math.cos(heading);
    const y = state.y + dt * speed * Math.sin(heading);
    const pixels = this.camera.expose(state.pixels, track, { x, y, heading });
    const place = track.nearestAround(state.place.mileage, x, y);
    const covered = state.covered + track.gap(state.place.mileage, place.mileage);
    this.state = { x, y, heading, speed, pixels, place, covered };
  }
}

function atTheStart(track: Track, camera: Camera): RacerState {
  const [x, y] = track.points[0];
  const pose = { x, y, heading: track.startHeading };
  return {
    ...pose,
    speed: 0,
    pixels: camera.open(track, pose),
    place: track.nearestAround(0, x, y),
    covered: 0,
  };
}
