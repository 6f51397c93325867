/** One recovery: the path, every spike and the thrust, flown again whenever neurons are silenced. */

import { type DroneState, type Flight, touching } from "../../sim/drone";
import { isUpright, type Moment, RECOVERY_SECONDS, type Recovery, recover } from "../../sim/recovery";
import { Raster, timeAxis } from "../../ui/charts";
import { button, card, el, Readouts, seconds, setText } from "../../ui/dom";
import { outdate, type Pen, Surface, stroke, trace } from "../../ui/surface";
import { ink } from "../../ui/theme";
import { rasterTitle } from "../view";
import {
  drawBox,
  drawDrone,
  drawHits,
  drawTarget,
  drawThrust,
  enterBox,
  MARGIN,
  recentThrust,
  type ThrustScale,
} from "./art";

/** Steps between the ghosts that show how the drone turned. */
const STROBE = 15;

export class RecoveryCard {
  readonly element: HTMLElement;
  private readonly readouts = new Readouts(["first upright", "upright from", "arrived at"]);
  private readonly hits = el("p", { class: "caption hits" });
  private readonly surfaces: Surface[];
  private recovery: Recovery;
  private shownSteps = Infinity;

  constructor(
    title: string,
    private readonly start: DroneState,
    private readonly flight: Flight,
    private readonly thrust: ThrustScale,
    play: () => void,
  ) {
    const raster = Raster.ofLayers(flight.controller.layers);
    const shown = rasterTitle(flight.controller).toLowerCase();
    this.surfaces = [
      new Surface("path", `${title}: the path`, (pen, width, height) => this.paintPath(pen, width, height)),
      new Surface("raster", `${title}: the ${shown} of every neuron`, (pen, width, height) => {
        const activity = this.shown.map((moment) => moment.activity);
        raster.draw(pen, width, height, activity, thrust.span);
      }),
      new Surface(
        "plot lanes",
        `${title}: each rotor's thrust against the hover line`,
        (pen, width, height) => drawThrust(pen, width, height, this.shown, thrust),
      ),
    ];
    const replay = button("Replay", () => {
      this.shownSteps = 0;
      play();
    });
    replay.ariaLabel = `Replay: ${title}`;
    const axis = timeAxis(RECOVERY_SECONDS, RECOVERY_SECONDS + 1);
    const [path, ...charts] = this.surfaces.map((each) => each.element);
    this.element = card(title, replay, this.readouts.element, path, this.hits, ...charts, axis);
    this.recovery = this.flown();
  }

  flyAgain(): void {
    this.recovery = this.flown();
    outdate(this.surfaces);
  }

  step(): void {
    if (this.shownSteps >= this.recovery.moments.length) return;
    this.shownSteps++;
    outdate(this.surfaces);
  }

  private get shown(): Moment[] {
    return this.recovery.moments.slice(0, this.shownSteps);
  }

  private flown(): Recovery {
    const recovery = recover(this.flight, this.start);
    this.readouts.show({
      "first upright": isUpright(this.start) ? "the start" : seconds(recovery.firstUpright),
      "upright from": seconds(recovery.staysUpright),
      "arrived at": seconds(recovery.arrived),
    });
    setText(this.hits, describeHits(recovery));
    return recovery;
  }

  private paintPath(pen: Pen, width: number, height: number): void {
    const scale = width / (2 * (this.start.halfWidth + MARGIN));
    const states = [this.start, ...this.shown.map(({ state }) => state)];
    enterBox(pen, width, height, scale);
    drawBox(pen, this.start.halfWidth, scale);
    drawTarget(pen, this.start, scale);
    trace(
      pen,
      states.map(({ x, y }) => [x, y]),
    );
    stroke(pen, ink("accent"), 2 / scale);
    const arrival = Math.min(states.length, this.recovery.arrived / this.flight.controller.dt);
    for (let step = 0; step < arrival; step += STROBE)
      drawDrone(pen, states[step], [0, 0], step ? 0.25 : 0.6);
    drawDrone(pen, states[states.length - 1], recentThrust(this.shown, this.thrust.most));
    drawHits(pen, this.shown, scale);
  }
}

function describeHits({ hits, moments }: Recovery): string {
  if (!hits.length) return "It touches nothing.";
  const sides = hits
    .filter((hit) => hit === hits.find(({ side }) => side === hit.side))
    .map(({ side, time }) => `the ${side} at ${seconds(time)}`);
  const resting = touching(moments[moments.length - 1].state);
  return `It hits ${new Intl.ListFormat("en-GB").format(sides)}.${resting ? ` It ends on the ${resting}.` : ""}`;
}
