/** A key presses the visible button that names it in `aria-keyshortcuts`. */

export function listenForShortcuts(): void {
  // Space belongs to a control that was reached by keyboard, and not to one that was last clicked.
  let clicked = false;
  addEventListener("pointerdown", () => {
    clicked = true;
  });
  addEventListener("keydown", (event) => {
    if (event.key === "Tab" || event.key.startsWith("Arrow")) clicked = false;
    const key = event.key === " " ? "Space" : event.key.toUpperCase();
    const taken = key === "Space" && !clicked && (event.target as Element).matches?.("button, select");
    if (event.ctrlKey || event.metaKey || event.altKey || taken) return;
    for (const each of document.querySelectorAll<HTMLElement>("[aria-keyshortcuts]")) {
      if (each.getAttribute("aria-keyshortcuts") !== key || each.closest("[hidden]")) continue;
      event.preventDefault();
      each.click();
    }
  });
  // A button acts when Space comes up.
  addEventListener("keyup", (event) => event.key === " " && clicked && event.preventDefault());
}
