/** The drone, live. */

import type { Live } from "../../data";
import { ARRIVAL_RADIUS, AT_REST, distanceOf, Flight, HALF_HEIGHT } from "../../sim/drone";
import { normal, sum } from "../../sim/maths";
import { fly, type Moment, RECOVERIES, RECOVERY_SECONDS } from "../../sim/recovery";
import { Raster, remember } from "../../ui/charts";
import { button, card, el, Readouts, reducedMotion } from "../../ui/dom";
import { NeuronPanel } from "../../ui/neurons";
import { outdate, Surface } from "../../ui/surface";
import { heading, type View } from "../view";
import { drawThrust, rotorSwatches, type ThrustScale } from "./art";
import { RecoveryCard } from "./recoveries";
import { DroneStage } from "./stage";

/** Until the user takes over, the target moves this often, in seconds. */
const WANDER = 1.8;

export class DroneView implements View {
  readonly element: HTMLElement;
  readonly flight: Flight;
  private readonly neurons: NeuronPanel;
  private readonly stage: DroneStage;
  private readonly recoveries: RecoveryCard[];
  private readonly charts: Surface[];
  private readonly thrust: ThrustScale;
  private readonly history: Moment[] = [];
  private readonly readouts = new Readouts(["drone", "to the target", "spikes a step", "time"], "over");
  private steps = 0;

  constructor(controller: Live, play: () => void) {
    this.neurons = new NeuronPanel(controller.layerSizes, () => {
      for (const each of this.recoveries) each.flyAgain();
    });
    this.flight = new Flight(controller, this.neurons.silenced);
    const span = Math.round(RECOVERY_SECONDS / controller.dt);
    this.thrust = { hover: this.flight.hoverThrust, most: controller.actions[0].high, span };
    this.stage = new DroneStage(this.flight, this.history);
    const rehearsal = new Flight(controller, this.neurons.silenced);
    this.recoveries = Object.entries(RECOVERIES).map(
      ([title, start]) => new RecoveryCard(title, start, rehearsal, this.thrust, play),
    );
    const raster = Raster.ofLayers(controller.layerSizes);
    this.charts = [
      new Surface("raster tall", "The latest spikes of every neuron", (pen, width, height) => {
        const spikes = this.history.map((moment) => moment.spikes);
        raster.draw(pen, width, height, spikes, span);
      }),
      new Surface("plot tall", "Each rotor's latest thrust against the hover line", (pen, width, height) =>
        drawThrust(pen, width, height, this.history, this.thrust),
      ),
    ];
    this.element = this.layOut(controller);
    this.restart();
  }

  step(): void {
    const { dt } = this.flight.controller;
    if (++this.steps % Math.round(WANDER / dt) === 0 && !this.stage.hand.used && !reducedMotion.matches) {
      const { halfWidth, targetX } = this.flight.state;
      const across = (targetX > 0 ? -1 : 1) * Math.min(halfWidth, 2.5) * (0.25 + 0.5 * Math.random());
      this.flight.aim(across, HALF_HEIGHT * 1.2 * (Math.random() - 0.5));
    }
    const moment = fly(this.flight);
    this.stage.hand.hold();
    this.stage.step();
    remember(this.history, moment, this.thrust.span);
    this.neurons.fire(moment.spikes);
    for (const each of this.recoveries) each.step();
    outdate(this.charts);
  }

  animate(fraction: number): void {
    this.stage.animate(fraction);
  }

  report(): void {
    const { state, loop, controller } = this.flight;
    const distance = distanceOf(state);
    const grounded =
      this.history.length > 30 && this.history.slice(-30).every(({ state }) => state.y < 0.1 - HALF_HEIGHT);
    const flying = distance <= ARRIVAL_RADIUS ? "on target" : grounded ? "on the floor" : "flying";
    this.readouts.show({
      drone: this.stage.hand.holding ? "held" : flying,
      "to the target": `${distance.toFixed(2)} m`,
      "spikes a step": `${sum(loop.pilot.spikes)}`,
      time: `${(this.steps * controller.dt).toFixed(2)} s`,
    });
  }

  private layOut(controller: Live): HTMLElement {
    const help = "Point at a target. Grab the drone and throw it.";
    this.stage.element.append(this.readouts.element, el("p", { class: "hint" }, help));
    return el(
      "div",
      { class: "view" },
      heading(
        controller,
        "fly this drone, live in your browser.",
        button("Throw", () => this.upset(6, 15), "T"),
        button("Gust", () => this.stage.blow(this.upset(3, 8)), "G"),
        button("Restart", () => this.restart(), "R"),
      ),
      this.stage.element,
      el(
        "div",
        { class: "cards" },
        this.neurons.element,
        card("Spikes", `A row for each neuron, last ${RECOVERY_SECONDS} s`, this.charts[0].element),
        card("Thrust", el("span", {}, ...rotorSwatches()), this.charts[1].element),
      ),
      el("h2", {}, el("b", {}, "Three recoveries,"), " flown with the neurons as you have left them."),
      el("div", { class: "cards" }, ...this.recoveries.map((each) => each.element)),
    );
  }

  /** A push of this speed, with a random spin of about that size. Returns its direction. */
  private upset(speed: number, spin: number): number {
    const direction = 2 * Math.PI * Math.random();
    this.flight.gust(speed * Math.cos(direction), speed * Math.sin(direction), spin * normal());
    return direction;
  }

  private restart(): void {
    this.flight.start({ ...AT_REST, halfWidth: this.flight.state.halfWidth, x: -0.5, y: -0.8 });
    this.history.length = this.steps = 0;
    outdate(this.charts);
  }
}
