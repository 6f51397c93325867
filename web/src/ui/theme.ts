/** The style sheet's colours, for canvases, and the switch between light and dark. */

import { button, el, setText } from "./dom";

const NAMES = [
  "text",
  "muted",
  "line",
  "card",
  "stage",
  "accent",
  "violet",
  "orange",
  "blue",
  "pink",
  "road",
  "kerb",
  "paint",
] as const;
export type Colour = (typeof NAMES)[number];

/** For layers, and for the lines of one chart. */
export const SERIES: readonly Colour[] = ["accent", "violet", "orange", "blue", "pink", "muted"];
export const layerColour = (layer: number): Colour => SERIES[layer % 2];

export const channels = {} as Record<Colour, number[]>;
export const ink = (name: Colour, alpha = 1): string => `rgb(${channels[name].join(" ")} / ${alpha})`;

export function themeSwitch(changed: () => void): HTMLElement {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = (): boolean => (root.style.colorScheme ? root.style.colorScheme === "dark" : system.matches);
  const toggle = button("", () => {
    root.style.colorScheme = isDark() ? "light" : "dark";
    refresh();
  });

  function refresh(): void {
    for (const name of NAMES) {
      const probe = document.body.appendChild(el("i"));
      probe.style.color = `var(--${name})`;
      channels[name] = (getComputedStyle(probe).color.match(/[\d.]+/g) ?? []).slice(0, 3).map(Number);
      probe.remove();
    }
    setText(toggle, isDark() ? "Light" : "Dark");
    toggle.ariaLabel = `${toggle.textContent} theme`;
    changed();
  }

  system.addEventListener("change", refresh);
  refresh();
  return toggle;
}
