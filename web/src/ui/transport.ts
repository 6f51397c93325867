/** Pause, single step and slow motion. */

import type { Clock } from "../sim/clock";
import { button, el, reducedMotion, setText } from "./dom";

const SPEEDS = { "Real time": 1, "½ speed": 0.5, "¼ speed": 0.25, "1/10 speed": 0.1, "1/50 speed": 0.02 };

export class Transport {
  readonly element: HTMLElement;
  private readonly label = el("span");

  constructor(
    private readonly clock: Clock,
    step: () => void,
  ) {
    const options = Object.entries(SPEEDS).map(([name, value]) => el("option", { value: `${value}` }, name));
    const speed = el("select", { "aria-label": "Speed" }, ...options);
    speed.addEventListener("change", () => {
      clock.speed = Number(speed.value);
    });
    const toggle = button(this.label, () => this.pause(!clock.paused), "Space");
    toggle.className = "primary";
    const stepOnce = (): void => {
      this.pause(true);
      step();
    };
    const once = button("Step", stepOnce, ".");
    once.toggleAttribute("data-repeats");
    this.element = el("div", { class: "row transport" }, toggle, once, speed);
    this.pause(reducedMotion.matches);
    reducedMotion.addEventListener("change", ({ matches }) => matches && this.pause(true));
  }

  pause(paused: boolean): void {
    this.clock.paused = paused;
    setText(this.label, paused ? "Play" : "Pause");
  }
}
