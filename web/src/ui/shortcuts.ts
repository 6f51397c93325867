/** A key presses the visible button that names it in `aria-keyshortcuts`. */

/** What is typed in one of these belongs to it. A menu finds its options by their first letters. */
const FIELDS = "input:not([type=range]), select, textarea";

export function listenForShortcuts(): void {
  // Space belongs to a button that was reached by keyboard, and not to one that was last clicked.
  let clicked = false;
  const isOurs = ({ key, target, ctrlKey, metaKey, altKey }: KeyboardEvent): boolean => {
    const owners = key === " " && !clicked ? `${FIELDS}, button` : FIELDS;
    return !(ctrlKey || metaKey || altKey || (target instanceof Element && target.matches(owners)));
  };
  addEventListener("pointerdown", () => {
    clicked = true;
  });
  addEventListener("keydown", (event) => {
    if (event.key === "Tab" || event.key.startsWith("Arrow")) clicked = false;
    if (!isOurs(event)) return;
    const key = event.key === " " ? "Space" : event.key.toUpperCase();
    for (const each of document.querySelectorAll<HTMLElement>("[aria-keyshortcuts]")) {
      if (each.getAttribute("aria-keyshortcuts") !== key || each.closest("[hidden]")) continue;
      event.preventDefault();
      // A held key would otherwise pile up throws, or make the pause flicker.
      if (!event.repeat || each.hasAttribute("data-repeats")) each.click();
    }
  });
  // A button acts when Space comes up.
  addEventListener("keyup", (event) => event.key === " " && isOurs(event) && event.preventDefault());
}
