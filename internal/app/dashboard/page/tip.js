// Shows the data-tip of whatever the pointer is on.

import { part } from "./dom.js";

const tip = part("tip");
const gap = 14;

export function followPointer() {
  addEventListener("pointermove", (event) => {
    const text = event.target instanceof Element && event.target.closest("[data-tip]")?.getAttribute("data-tip");
    tip.togglePopover(Boolean(text));
    if (!text) return;
    tip.textContent = text;
    const below = event.clientY + gap + tip.offsetHeight < innerHeight;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + gap, innerWidth - tip.offsetWidth - 2 * gap))}px`;
    tip.style.top = `${below ? event.clientY + gap : event.clientY - gap - tip.offsetHeight}px`;
  });
  for (const type of ["scroll", "click"]) addEventListener(type, () => tip.togglePopover(false), true);
}
