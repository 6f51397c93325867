/** Builds the page from the data in it, and keeps it running. What is exported is there for the tests. */

import type { Exhibit } from "./data";
import { Clock } from "./sim/clock";
import { listenForShortcuts } from "./ui/shortcuts";
import { outdate, refreshSurfaces } from "./ui/surface";
import { Tabs } from "./ui/tabs";
import { themeSwitch } from "./ui/theme";
import { Transport } from "./ui/transport";
import { DroneView } from "./views/drone";
import { RacerView } from "./views/racer";
import { RecordedView } from "./views/recorded";
import type { View } from "./views/view";

export { Flight } from "./sim/drone";
export { Drive } from "./sim/racer";
export { trackFromSketch } from "./sim/sketch";
export { randomTrack, Track, trackOf } from "./sim/track";

/** Milliseconds between changes of the numbers. */
const REPORT_EVERY = 100;

const find = (selector: string): HTMLElement => document.querySelector(selector) as HTMLElement;

export const exhibits: Exhibit[] = JSON.parse(find("#exhibits").textContent ?? "");
const clock = new Clock();
const transport: Transport = new Transport(clock, () => views[tabs.chosen].step());
const theme = themeSwitch(outdate);
export const views = exhibits.map((exhibit): View => {
  if (exhibit.view === "recorded") return new RecordedView(exhibit, () => transport.pause(true));
  return exhibit.view === "drone"
    ? new DroneView(exhibit, () => transport.pause(false))
    : new RacerView(exhibit);
});
const panels = views.map((view) => view.element);
const tabs = new Tabs(
  exhibits.map(({ name }) => name),
  panels,
);
const header = find("body > header");
header.append(tabs.element, transport.element, theme);
// The header may wrap, and the style sheet keeps the focus and the time slider clear of it.
new ResizeObserver(() =>
  document.body.style.setProperty("--header-height", `${header.offsetHeight}px`),
).observe(header);
find("main").append(...panels);
listenForShortcuts();

// While paused, nothing is drawn unless the user does something.
let touched = true;
let reported = 0;
for (const kind of [
  "click",
  "input",
  "change",
  "keydown",
  "pointermove",
  "pointerdown",
  "pointerup",
  "resize",
]) {
  addEventListener(kind, () => {
    touched = true;
  });
}

function frame(now: number): void {
  requestAnimationFrame(frame);
  const view = views[tabs.chosen];
  for (let due = clock.due(now / 1000, exhibits[tabs.chosen].dt); due > 0; due--) view.step();
  if (touched || !clock.paused) view.animate(clock.paused ? 1 : clock.fraction);
  if (now - reported >= REPORT_EVERY || (touched && clock.paused)) {
    view.report();
    reported = now;
  }
  touched = false;
  refreshSurfaces();
}
requestAnimationFrame(frame);
