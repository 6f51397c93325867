/** One view at a time, chosen by pointer, by arrow keys or by the address. */

import { button, el } from "./dom";

export class Tabs {
  readonly element = el("div", { class: "tabs", role: "tablist", "aria-label": "Controllers" });
  chosen = 0;
  private readonly tabs: HTMLButtonElement[];

  constructor(
    names: readonly string[],
    private readonly panels: readonly HTMLElement[],
  ) {
    this.tabs = names.map((name, index) => {
      const tab = button(name, () => {
        this.choose(index);
        if (names.length > 1) history.replaceState(null, "", `#${name}`);
      });
      Object.assign(tab, { role: "tab", id: `tab-${index}` });
      Object.assign(panels[index], { role: "tabpanel", ariaLabel: name, id: `panel-${index}` });
      tab.setAttribute("aria-controls", panels[index].id);
      return this.element.appendChild(tab);
    });
    this.element.addEventListener("keydown", ({ key }) => {
      const move = Number(key === "ArrowRight") - Number(key === "ArrowLeft");
      if (!move) return;
      this.tabs[(this.chosen + move + names.length) % names.length].click();
      this.tabs[this.chosen].focus();
    });
    const addressed = (): number => Math.max(0, names.indexOf(location.hash.slice(1)));
    addEventListener("hashchange", () => this.choose(addressed()));
    this.choose(addressed());
  }

  private choose(chosen: number): void {
    this.chosen = chosen;
    this.tabs.forEach((tab, index) => {
      tab.ariaSelected = String(index === chosen);
      tab.tabIndex = index === chosen ? 0 : -1;
      this.panels[index].hidden = index !== chosen;
    });
  }
}
