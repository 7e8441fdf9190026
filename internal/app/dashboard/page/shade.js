// The colour scale of the heat maps.

import { html } from "./dom.js";

const shades = 8;

/**
 * Returns the class that colours a fraction from 0 to 1.
 * @param {number} fraction
 */
export const shade = (fraction) => `shade${Math.min(shades - 1, Math.floor(fraction * shades) || 0)}`;

/**
 * @param {string} low
 * @param {string} high
 * @param {[string, string][]} others the classes off the scale, each with its meaning
 */
export function shadeLegend(low, high, others) {
  const ramp = Array.from({ length: shades }, (_, i) => html("i", { class: `shade${i}` }));
  const keys = others.flatMap(([name, meaning]) => [html("i", { class: `swatch ${name}` }), meaning]);
  return html("p", { class: "legend" }, low, html("span", { class: "ramp" }, ramp), high, keys);
}
