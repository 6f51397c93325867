/** Choosing a time on a chart, without taking a scroll of the page for it. */

import { pointerIn } from "../../ui/dom";

/** A finger must go this many pixels sideways. By then the browser has claimed a gesture that scrolls. */
const SLOP = 20;

/** `seek` gets a place along the chart, from 0 to 1. */
export function listenForScrubbing(chart: HTMLElement, seek: (share: number) => void): void {
  let press: { x: number; y: number; scrubbing: boolean } | undefined;
  const follow = (event: MouseEvent): void => seek(pointerIn(chart, event)[0] / chart.clientWidth);

  chart.addEventListener("pointerdown", (event) => {
    if (!event.isPrimary || event.button) {
      press = undefined;
      return;
    }
    press = { x: event.clientX, y: event.clientY, scrubbing: event.pointerType === "mouse" };
    chart.setPointerCapture(event.pointerId);
    if (press.scrubbing) follow(event);
  });
  chart.addEventListener("pointermove", (event) => {
    if (!press) return;
    const [across, down] = [event.clientX - press.x, event.clientY - press.y].map(Math.abs);
    press.scrubbing ||= across > Math.max(SLOP, down);
    if (press.scrubbing) follow(event);
  });
  chart.addEventListener("lostpointercapture", () => {
    press = undefined;
  });
  // A tap ends in a click, and a scroll does not.
  chart.addEventListener("click", follow);
}
