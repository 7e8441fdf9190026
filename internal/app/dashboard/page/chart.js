// Draws rates against time.

import { svg } from "./dom.js";
import { byteRate, duration } from "./format.js";

/** @typedef {{ages: number[], span: number}} Timeline */

const directions = /** @type {const} */ (["sent", "received"]);

/** @param {Series} series */
export const peak = (series) => Math.max(0, ...directions.flatMap((direction) => series[direction].map((value) => value ?? 0)));

/**
 * Returns a round step of which a few reach a value.
 * @param {number} value
 */
function roundStep(value) {
  const least = Math.max(value, 4) / 4;
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 2.5, 5].find((factor) => factor * power >= least) ?? 10);
}

/**
 * Returns a line and the area below it for each direction. An unknown rate leaves a gap.
 * @param {Series} series
 * @param {(i: number) => number} x
 * @param {(value: number) => number} y
 */
function curves(series, x, y) {
  return directions.flatMap((direction) => {
    let line = "";
    let area = "";
    series[direction].forEach((value, i, values) => {
      if (value === null) return;
      const across = x(i).toFixed(1);
      const point = `${across} ${y(value).toFixed(1)}`;
      const first = (values[i - 1] ?? null) === null;
      const last = (values[i + 1] ?? null) === null;
      line += first ? `M${point}h0` : `L${point}`;
      area += `${first ? `M${across} ${y(0)}` : ""}L${point}${last ? `V${y(0)}Z` : ""}`;
    });
    return [svg("path", { class: `area ${direction}`, d: area }), svg("path", { class: `line ${direction}`, d: line })];
  });
}

/**
 * @param {Series} series
 * @param {Timeline} timeline
 * @param {number} width
 * @param {number} height
 */
export function chart(series, { ages, span }, width, height) {
  const [left, right, top, bottom] = [68, width - 4, 8, height - 22];
  const step = roundStep(peak(series));
  const steps = Math.max(1, Math.ceil(peak(series) / step));
  const across = (/** @type {number} */ age) => right - (age / span) * (right - left);
  const x = (/** @type {number} */ i) => across(ages[i]);
  const y = (/** @type {number} */ value) => bottom - (value / (steps * step)) * (bottom - top);

  const levels = Array.from({ length: steps + 1 }, (_, i) => [
    svg("path", { class: "grid", d: `M${left} ${Math.round(y(i * step)) + 0.5}H${right}` }),
    svg("text", { x: left - 8, y: y(i * step) + 4, "text-anchor": "end" }, i ? byteRate(i * step) : "0"),
  ]);
  const times = [
    svg("text", { x: left, y: height - 4 }, `${duration(span)} ago`),
    svg("text", { x: right, y: height - 4, "text-anchor": "end" }, "now"),
  ];
  const readings = ages.map((age, i) => {
    const from = i ? x(i - 1) : left;
    const tip = `${duration(age)} ago\nsent ${byteRate(series.sent[i])}\nreceived ${byteRate(series.received[i])}`;
    return svg("rect", { class: "reading", x: from, y: top, width: Math.max(x(i) - from, 0), height: bottom - top, "data-tip": tip });
  });
  const label = `Sent ${byteRate(series.sent.at(-1))}, received ${byteRate(series.received.at(-1))}`;
  return svg("svg", { class: "chart", width, height, role: "img", "aria-label": label }, levels.flat(), times, curves(series, x, y), readings);
}

/**
 * @param {Series} series
 * @param {Timeline} timeline
 * @param {number} ceiling the rate at the top, which sparklines share so that they compare
 */
export function sparkline(series, { ages, span }, ceiling) {
  const [width, height] = [150, 20];
  const x = (/** @type {number} */ i) => width * (1 - ages[i] / span);
  const y = (/** @type {number} */ value) => height - 1 - (value / (ceiling || 1)) * (height - 2);
  return svg("svg", { class: "spark", width, height, "aria-hidden": "true" }, curves(series, x, y));
}
