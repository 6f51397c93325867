/** The drone, live. */

import type { Live } from "../../data";
import { ARRIVAL_RADIUS, AT_REST, type DroneState, distanceOf, Flight, HALF_HEIGHT } from "../../sim/drone";
import { normal, sum } from "../../sim/maths";
import { fly, type Moment, RECOVERIES, RECOVERY_SECONDS } from "../../sim/recovery";
import { Raster, remember } from "../../ui/charts";
import { button, card, el, Readouts, reducedMotion } from "../../ui/dom";
import { NeuronPanel } from "../../ui/neurons";
import { outdate, Surface } from "../../ui/surface";
import { heading, rasterTitle, underStage, type View } from "../view";
import { drawThrust, rotorSwatches, type ThrustScale } from "./art";
import { RecoveryCard } from "./recoveries";
import { DroneStage } from "./stage";

/** Until the user takes over, the target moves this often, in seconds. */
const WANDER = 1.8;
/** The drone is on target, or on the floor, once it has stayed there for this many steps. */
const SETTLED = 30;
/** A hit is told for this many steps. */
const HIT_TOLD = 60;

export class DroneView implements View {
  readonly element: HTMLElement;
  readonly flight: Flight;
  private readonly neurons: NeuronPanel;
  private readonly stage: DroneStage;
  private readonly recoveries: RecoveryCard[];
  private readonly charts: Surface[];
  private readonly thrust: ThrustScale;
  private readonly history: Moment[] = [];
  private readonly readouts = new Readouts(["drone", "to the target", "spikes a step", "time"]);
  private steps = 0;
  /** The motion before a push that no step has acted on yet. */
  private unpushed?: Pick<DroneState, "vx" | "vy" | "spin">;

  constructor(
    controller: Live,
    private readonly play: () => void,
  ) {
    this.neurons = new NeuronPanel(controller.layers, () => {
      for (const each of this.recoveries) each.flyAgain();
    });
    this.flight = new Flight(controller, this.neurons.silenced);
    const span = Math.round(RECOVERY_SECONDS / controller.dt);
    this.thrust = { hover: this.flight.hoverThrust, most: controller.actions[0].high, span };
    this.stage = new DroneStage(this.flight, this.history, play);
    const rehearsal = new Flight(controller, this.neurons.silenced);
    this.recoveries = Object.entries(RECOVERIES).map(
      ([title, start]) => new RecoveryCard(title, start, rehearsal, this.thrust, play),
    );
    const raster = Raster.ofLayers(controller.layers);
    this.charts = [
      new Surface(
        "raster tall",
        `The latest ${rasterTitle(controller).toLowerCase()} of every neuron`,
        (pen, width, height) => {
          const activity = this.history.map((moment) => moment.activity);
          raster.draw(pen, width, height, activity, span);
        },
      ),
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
    this.unpushed = undefined;
    if (this.stage.hand.holding) moment.hit = undefined;
    this.stage.hand.hold();
    this.stage.step();
    remember(this.history, moment, this.thrust.span);
    this.neurons.show(moment.activity);
    for (const each of this.recoveries) each.step();
    outdate(this.charts);
  }

  animate(fraction: number): void {
    this.stage.animate(fraction);
  }

  report(): void {
    const { state, loop, controller } = this.flight;
    this.readouts.show({
      drone: this.status(),
      "to the target": `${distanceOf(state).toFixed(2)} m`,
      "spikes a step": `${sum(loop.pilot.spikes)}`,
      time: `${(this.steps * controller.dt).toFixed(2)} s`,
    });
  }

  private status(): string {
    const stays = (test: (state: DroneState) => boolean): boolean =>
      this.history.length >= SETTLED && this.history.slice(-SETTLED).every(({ state }) => test(state));
    if (this.stage.hand.holding) return "held";
    if (stays((state) => distanceOf(state) <= ARRIVAL_RADIUS)) return "on target";
    if (stays(({ y }) => y < 0.1 - HALF_HEIGHT)) return "on the floor";
    if (stays(({ y }) => y > HALF_HEIGHT - 0.1)) return "at the ceiling";
    const hit = this.history.slice(-HIT_TOLD).findLast((moment) => moment.hit)?.hit;
    return hit ? `hit the ${hit.endsWith("wall") ? "wall" : hit}` : "flying";
  }

  private layOut(controller: Live): HTMLElement {
    const help = "Point at a target, or move it with the arrow keys. Grab the drone and throw it.";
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
      underStage(this.readouts.element, el("p", { class: "hint" }, help)),
      el(
        "div",
        { class: "cards" },
        this.neurons.element,
        card(
          rasterTitle(controller),
          `A row for each neuron, last ${RECOVERY_SECONDS} s`,
          this.charts[0].element,
        ),
        card("Thrust", el("span", {}, ...rotorSwatches()), this.charts[1].element),
      ),
      el("h2", {}, el("b", {}, "Three recoveries,"), " flown with the neurons as you have left them."),
      el("div", { class: "cards" }, ...this.recoveries.map((each) => each.element)),
    );
  }

  /** A push of this speed, with a random spin of about that size. It ends a pause. Returns its direction. */
  private upset(speed: number, spin: number): number {
    const direction = 2 * Math.PI * Math.random();
    // Pushes with no step between them replace each other, since nothing would show their sum.
    const { state } = this.flight;
    this.unpushed ??= { vx: state.vx, vy: state.vy, spin: state.spin };
    Object.assign(state, this.unpushed);
    this.flight.gust(speed * Math.cos(direction), speed * Math.sin(direction), spin * normal());
    this.play();
    return direction;
  }

  private restart(): void {
    this.flight.start({ ...AT_REST, halfWidth: this.flight.state.halfWidth, x: -0.5, y: -0.8 });
    this.history.length = this.steps = 0;
    this.unpushed = undefined;
    outdate(this.charts);
  }
}
