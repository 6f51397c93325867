/** Any other world: episodes that Python recorded, to play or scrub. */

import { type Recorded, unpack, unpackRows } from "../../data";
import { clamp } from "../../sim/maths";
import { Raster, timeAxis } from "../../ui/charts";
import { card, el, setText, swatch } from "../../ui/dom";
import { outdate, Surface } from "../../ui/surface";
import { layerColour, SERIES } from "../../ui/theme";
import { heading, rasterTitle, underStage, type View } from "../view";
import { ENLARGED, FlightScene } from "./quadrotor";
import { listenForScrubbing } from "./scrubbing";
import { SignalCard, timeline } from "./signal";

export class RecordedView implements View {
  readonly element: HTMLElement;
  private readonly scrubber = el("input", { type: "range", min: "0", value: "0", "aria-label": "Time" });
  private readonly bearing = el("input", { type: "range", min: "-180", max: "180", value: "0" });
  private readonly time = el("span", { class: "time", "data-readout": "time" });
  private readonly firing = el("span");
  private readonly axis = el("div");
  private readonly readings: SignalCard[];
  private readonly actions: SignalCard[];
  private readonly raster: Surface;
  private readonly setting = new Surface("behind", "", (...on) => this.scene?.paintSetting(...on));
  private readonly machine = new Surface("behind", "The quadrotor in flight", (...on) => {
    const throttles = this.record.actions.map(({ high }, rotor) => this.commands[this.now][rotor] / high);
    this.scene?.paintMachine(...on, this.now, throttles);
  });
  private activity: number[][] = [];
  private spikes?: Float64Array;
  private commands: Float64Array[] = [];
  private poses?: Float64Array[];
  private scene?: FlightScene;
  private now = 0;

  constructor(
    private readonly record: Recorded,
    private readonly pause: () => void,
  ) {
    this.readings = record.readings.map((reading) => new SignalCard({ ...reading, colours: SERIES }));
    this.actions = record.actions.map((action, index) => {
      const colours = [SERIES[index % SERIES.length]];
      return new SignalCard({ ...action, count: 1, colours, limits: [action.low, action.high] });
    });
    const raster = Raster.ofLayers(record.layers);
    this.raster = new Surface(
      "raster tall",
      `The ${rasterTitle(record).toLowerCase()} of every neuron through the episode`,
      (...on) => raster.draw(...on, this.activity, this.activity.length),
    );
    this.element = this.layOut();
    this.scrubber.addEventListener("input", () => this.seek(this.scrubber.valueAsNumber));
    this.bearing.addEventListener("input", () => this.frameScene());
    for (const chart of this.element.querySelectorAll<HTMLElement>(".timeline, .slider i")) {
      listenForScrubbing(chart, (share) => this.seek(Math.floor(share * this.activity.length)));
    }
    this.open(0);
  }

  step(): void {
    this.now = (this.now + 1) % this.activity.length;
  }

  animate(): void {
    this.scrubber.valueAsNumber = this.now;
    const left = `${(100 * (this.now + 0.5)) / this.activity.length}%`;
    for (const cursor of this.element.querySelectorAll<HTMLElement>(".cursor")) cursor.style.left = left;
    this.machine.stale = true;
  }

  report(): void {
    const { dt } = this.record;
    const digits = clamp(Math.ceil(-Math.log10(dt)), 2, 12);
    this.scrubber.ariaValueText = `${(this.now * dt).toFixed(digits)} s`;
    setText(this.time, this.scrubber.ariaValueText);
    setText(this.firing, this.spikes ? `${this.spikes[this.now]} spikes in this step` : "");
    for (const signal of [...this.readings, ...this.actions]) signal.report(this.now);
  }

  private layOut(): HTMLElement {
    const { record } = this;
    const choice = el(
      "select",
      { "aria-label": "Episode" },
      ...record.episodes.map(({ title }) => el("option", {}, title)),
    );
    choice.addEventListener("change", () => this.open(choice.selectedIndex));
    const stage = el("div", { class: "stage passive" }, this.setting.element, this.machine.element);
    const legend = underStage(
      el("label", { class: "bearing" }, "Turn the view", this.bearing),
      el("p", { class: "hint" }, `The quadrotor is drawn at ${ENLARGED} times its size.`),
    );
    const layers = record.layers.map(({ name, maps }, index) =>
      swatch(layerColour(index), `layer ${index + 1}: ${name}${maps ? ", by feature map" : ""}`),
    );
    const group = (title: string, signals: SignalCard[]): HTMLElement[] => [
      el("h2", {}, el("b", {}, title)),
      el("div", { class: "cards four" }, ...signals.map((signal) => signal.element)),
    ];
    return el(
      "div",
      { class: "view" },
      heading(record, `at work, in recorded episodes of ${record.name}.`, choice),
      ...(record.episodes[0].pose ? [stage, legend] : []),
      el(
        "div",
        { class: "card scrubber" },
        el("div", { class: "slider" }, this.scrubber, el("i")),
        this.time,
      ),
      card(
        rasterTitle(record),
        this.firing,
        timeline(this.raster),
        this.axis,
        el("p", { class: "caption" }, ...layers),
      ),
      ...group("Readings", this.readings),
      ...group("Actions", this.actions),
    );
  }

  private open(index: number): void {
    const { steps, readings, actions, rasters, spikes, pose } = this.record.episodes[index];
    const layers = rasters.map((raster) => unpackRows(raster, steps));
    this.activity = layers[0].map((_, step) => layers.flatMap((rows) => [...rows[step]]));
    this.spikes = spikes ? unpack(spikes) : undefined;
    this.commands = unpackRows(actions, steps);
    this.poses = pose ? unpackRows(pose, steps) : undefined;
    for (const [reading, signal] of this.readings.entries())
      signal.show(unpackRows(readings[reading], steps));
    for (const [action, signal] of this.actions.entries()) {
      signal.show(this.commands.map((row) => row.subarray(action, action + 1)));
    }
    this.scrubber.max = `${steps - 1}`;
    this.axis.replaceChildren(timeAxis(steps * this.record.dt, 5));
    this.now = 0;
    this.raster.stale = true;
    this.frameScene();
  }

  private frameScene(): void {
    this.scene = this.poses && new FlightScene(this.poses, (this.bearing.valueAsNumber * Math.PI) / 180);
    outdate([this.setting, this.machine]);
  }

  private seek(step: number): void {
    this.pause();
    this.now = clamp(step, 0, this.activity.length - 1);
  }
}
