/** A key presses the visible button that names it in `aria-keyshortcuts`. */

export function listenForShortcuts(): void {
  addEventListener("keydown", (event) => {
    const key = event.key === " " ? "Space" : event.key.toUpperCase();
    const owners = `select, input[type=number]${key === "Space" ? ", button" : ""}`;
    if (event.ctrlKey || event.metaKey || event.altKey || (event.target as Element).matches?.(owners)) return;
    for (const each of document.querySelectorAll<HTMLElement>("[aria-keyshortcuts]")) {
      if (each.getAttribute("aria-keyshortcuts") !== key || each.closest("[hidden]")) continue;
      event.preventDefault();
      each.click();
    }
  });
}
