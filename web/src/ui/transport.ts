/** Pause, single step and slow motion. */

import type { Clock } from "../sim/clock";
import { button, el, reducedMotion, setText } from "./dom";

const SPEEDS = { "Real time": 1, "½ speed": 0.5, "¼ speed": 0.25, "1/10 speed": 0.1, "1/50 speed": 0.02 };

export class Transport {
  readonly element: HTMLElement;
  private readonly toggle = button("", () => this.pause(!this.clock.paused), "Space");

  constructor(
    private readonly clock: Clock,
    step: () => void,
  ) {
    const options = Object.entries(SPEEDS).map(([name, value]) => el("option", { value: `${value}` }, name));
    const speed = el("select", { "aria-label": "Speed" }, ...options);
    speed.addEventListener("change", () => {
      clock.speed = Number(speed.value);
    });
    const once = (): void => {
      this.pause(true);
      step();
    };
    this.toggle.className = "primary";
    this.element = el("div", { class: "row transport" }, this.toggle, button("Step", once, "."), speed);
    this.pause(reducedMotion.matches);
    reducedMotion.addEventListener("change", ({ matches }) => matches && this.pause(true));
  }

  pause(paused: boolean): void {
    this.clock.paused = paused;
    setText(this.toggle, paused ? "Play" : "Pause");
  }
}
