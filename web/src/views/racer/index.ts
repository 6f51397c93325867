/** The racer, live. */

import type { Live } from "../../data";
import { bounds, type Point } from "../../sim/maths";
import { Drive } from "../../sim/racer";
import { trackFromSketch } from "../../sim/sketch";
import { randomTrack, Track, trackOf } from "../../sim/track";
import { button, card, el, Readouts, seconds, setText, swatch } from "../../ui/dom";
import { NeuronPanel } from "../../ui/neurons";
import { Sheet, Surface } from "../../ui/surface";
import { heading, underStage, type View } from "../view";
import { drawPixels } from "./art";
import { Instruments } from "./instruments";
import { Marshal } from "./marshal";
import { RacerStage } from "./stage";

const INVITATION = "Draw a loop over the track, and the car will drive it.";
const LAPS_LISTED = 8;
/** How long news stands before the invitation returns, in milliseconds. */
const NEWS_TIME = 6000;

export class RacerView implements View {
  readonly element: HTMLElement;
  readonly drive: Drive;
  private readonly neurons: NeuronPanel;
  private readonly stage: RacerStage;
  private readonly marshal: Marshal;
  private readonly instruments: Instruments;
  private readonly pixels: Surface;
  private readonly readouts = new Readouts(["this lap", "best lap", "laps", "left the road"]);
  private readonly lapList = el("ol", { class: "laps", "aria-label": "Lap times" });
  private readonly hint = el("p", { class: "hint", role: "status" }, INVITATION);
  private circuitsShown = 0;
  private news = { text: "", until: 0 };

  constructor(controller: Live) {
    this.neurons = new NeuronPanel(controller.layers);
    this.drive = new Drive(controller, this.nextTrack(controller), this.neurons.silenced);
    this.marshal = new Marshal(this.drive);
    this.stage = new RacerStage(this.drive, (stroke) => this.useSketch(stroke));
    this.instruments = new Instruments(this.drive);
    const label = `The camera's ${this.drive.camera.columns} by ${this.drive.camera.rows} pixels as they fire, with the far rows on top`;
    const sheet = new Sheet(this.drive.camera.columns, this.drive.camera.rows);
    this.pixels = new Surface("pixels", label, (pen, width, height) =>
      drawPixels(pen, sheet, width, height, this.stage.afterglow),
    );
    const caption = el("p", { class: "hint" }, "Each event is drawn where its pixel looks.");
    const closeUp = el(
      "div",
      { class: "close-up" },
      el("div", { class: "stage passive" }, this.stage.closeUp.element),
      underStage(caption),
    );
    const map = el("div", {}, this.stage.element, underStage(this.readouts.element, this.hint));
    const camera = card(
      "Event camera",
      el("span", {}, swatch("orange", "ON"), swatch("blue", "OFF")),
      this.pixels.element,
      el(
        "p",
        { class: "caption" },
        "It sees only pixels that got brighter or darker, and its speed. The far rows are on top.",
      ),
    );
    this.element = el(
      "div",
      { class: "view" },
      heading(
        controller,
        "race this car from an event camera, live.",
        button(
          controller.circuits.length ? "Next track" : "New track",
          () => this.use(this.nextTrack(controller), ""),
          "N",
        ),
        button("Restart", () => this.restart(), "R"),
      ),
      el("div", { class: "circuit" }, map, closeUp),
      this.lapList,
      el("div", { class: "cards four" }, camera, this.neurons.element, ...this.instruments.cards),
    );
  }

  step(): void {
    if (this.stage.drawing) return;
    this.drive.step();
    this.stage.step();
    this.instruments.step();
    this.neurons.show(this.drive.loop.pilot.activity);
    this.pixels.stale = true;
    const verdict = this.marshal.watch();
    if (verdict === "lap") this.listLaps();
    if (verdict === "lost") {
      this.restart();
      this.announce("The car left the road, and is back at the start.");
    }
  }

  animate(fraction: number): void {
    this.stage.animate(fraction);
  }

  report(): void {
    const { laps, departures, lap, bestTime } = this.marshal;
    this.readouts.show({
      "this lap": seconds(lap.time),
      "best lap": Number.isFinite(bestTime) ? seconds(bestTime) : "–",
      laps: `${laps.length}`,
      "left the road": `${departures}`,
    });
    this.instruments.report();
    const fresh = performance.now() < this.news.until && !this.stage.drawing && this.news.text;
    const news = fresh || (lap.offRoad ? "This lap has left the road, so it cannot be the best." : "");
    this.hint.classList.toggle("news", Boolean(news));
    setText(this.hint, news || this.drive.track.name || INVITATION);
  }

  private nextTrack(controller: Live): Track {
    const { circuits } = controller;
    return circuits.length
      ? trackOf(circuits[this.circuitsShown++ % circuits.length])
      : trackForTheWindow(controller);
  }

  private useSketch(stroke: Point[]): void {
    const track = trackFromSketch(stroke);
    if (typeof track === "string") this.announce(track);
    else this.use(track, `Your track is ${track.length.toFixed(0)} m long.`);
  }

  private use(track: Track, news: string): void {
    this.marshal.newTrack();
    this.restart(track);
    this.listLaps();
    this.announce(news);
  }

  private restart(track: Track = this.drive.track): void {
    this.drive.start(track);
    this.marshal.restart();
    this.stage.restart();
    this.pixels.stale = true;
  }

  private listLaps(): void {
    const items = this.marshal.laps.map(({ time, offRoad }, lap) => {
      const remark = offRoad ? [el("em", {}, ` (${seconds(offRoad)} off the road)`)] : [];
      return el("li", {}, `Lap ${lap + 1} `, el("b", {}, seconds(time)), ...remark);
    });
    this.lapList.replaceChildren(...items.slice(-LAPS_LISTED));
  }

  private announce(text: string): void {
    this.news = { text, until: performance.now() + NEWS_TIME };
  }
}

/** A random one, turned if that fills the window better. */
function trackForTheWindow({ parameters }: Live): Track {
  const track = randomTrack(parameters.bend);
  const { width, height } = bounds(track.points);
  return width > height === innerWidth > innerHeight
    ? track
    : new Track(track.points.map(([x, y]) => [-y, x]));
}
