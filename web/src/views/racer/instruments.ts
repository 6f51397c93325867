/** The steering, the speed, and the events and spikes of each step. */

import { sum } from "../../sim/maths";
import type { Drive } from "../../sim/racer";
import { drawPlot, type Plot, remember } from "../../ui/charts";
import { card, el, Readouts, swatch } from "../../ui/dom";
import { outdate, Surface } from "../../ui/surface";
import type { Colour } from "../../ui/theme";

const SPAN = 200;
const DEGREES = 180 / Math.PI;

interface Sample {
  steering: number;
  speed: number;
  events: number;
  spikes: number;
}

export class Instruments {
  readonly cards: HTMLElement[];
  private readonly history: Sample[] = [];
  private readonly surfaces: Surface[] = [];
  private readonly driving = new Readouts(["steering", "speed"]);
  private readonly activity = new Readouts(["events a step", "spikes a step"]);

  constructor(private readonly drive: Drive) {
    const [steering, speed] = drive.controller.actions;
    const lock = Math.round(steering.high * DEGREES);
    const ends: Plot["ends"] = [`${lock}° left`, `${lock}° right`];
    const steeringScale = { low: -lock, high: lock, ends, guide: 0 };
    const speedScale = { low: 0, high: speed.high, unit: "m/s" };
    const busiest = (): number =>
      Math.max(1, ...this.history.flatMap(({ events, spikes }) => [events, spikes]));
    this.cards = [
      card(
        "Driving",
        `Last ${SPAN * drive.controller.dt} s`,
        this.driving.element,
        this.chart("The steering", { steering: "violet" }, () => steeringScale),
        this.chart("The speed", { speed: "pink" }, () => speedScale),
      ),
      card(
        "Activity",
        el("span", {}, swatch("muted", "events"), swatch("accent", "spikes")),
        this.activity.element,
        this.chart("Events and spikes in each step", { events: "muted", spikes: "accent" }, () => ({
          low: 0,
          high: 50 * Math.ceil(busiest() / 50),
        })),
      ),
    ];
  }

  step(): void {
    remember(this.history, this.sample(), SPAN);
    outdate(this.surfaces);
  }

  report(): void {
    const { steering, speed, events, spikes } = this.sample();
    const turn = Math.abs(steering).toFixed(0);
    this.driving.show({
      steering: turn === "0" ? "0°" : `${turn}° ${steering > 0 ? "left" : "right"}`,
      speed: `${speed.toFixed(1)} m/s`,
    });
    this.activity.show({ "events a step": `${events}`, "spikes a step": `${spikes}` });
  }

  private sample(): Sample {
    const { state, loop } = this.drive;
    const events = sum(state.pixels.on) + sum(state.pixels.off);
    return {
      steering: loop.applied[0] * DEGREES,
      speed: state.speed,
      events,
      spikes: sum(loop.pilot.spikes),
    };
  }

  private chart(
    label: string,
    colours: Partial<Record<keyof Sample, Colour>>,
    scale: () => Omit<Plot, "span" | "lines">,
  ): HTMLElement {
    const surface = new Surface("plot short", label, (pen, width, height) => {
      const lines = Object.entries(colours).map(([name, colour]) => ({
        colour,
        values: this.history.map((sample) => sample[name as keyof Sample]),
      }));
      drawPlot(pen, width, height, { span: SPAN, lines, ...scale() });
    });
    this.surfaces.push(surface);
    return surface.element;
  }
}
