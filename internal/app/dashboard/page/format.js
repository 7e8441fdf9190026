// Writes numbers for people.

const prefixes = ["", "k", "M", "G", "T", "P", "E"];

/**
 * Writes three significant digits and a decimal prefix.
 * @param {Figure | undefined} value
 * @param {string} unit
 */
export function scaled(value, unit) {
  if (value === null || value === undefined) return "–";
  let power = 0;
  for (; value >= 999.5 && power < prefixes.length - 1; power++) value /= 1000;
  return `${Number(value.toPrecision(3))} ${prefixes[power]}${unit}`;
}

/** @param {Figure | undefined} value */
export const byteRate = (value) => scaled(value, "B/s");

/** @param {number} value in µs */
export const latency = (value) =>
  value < 999.5 ? `${Number(value.toPrecision(3))} µs` : `${Number((value / 1000).toPrecision(3))} ms`;

/**
 * @param {number} n
 * @param {string} noun
 */
export const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return `${Math.round(seconds / 3600)} h`;
}

/**
 * @param {string} text
 * @param {number} length
 */
export function shortened(text, length) {
  const characters = [...text];
  return characters.length <= length ? text : characters.slice(0, Math.max(length - 1, 0)).join("") + "…";
}

/**
 * Fits a host's name, keeping what tells it from others: the end of the part before any domain.
 * @param {string} name
 * @param {number} length
 */
export function shortHost(name, length) {
  if (name.length <= length) return name;
  const characters = [...name.replace(/^([^.]*[^.\d][^.]*)\.[^:]*/, "$1")];
  return characters.length <= length ? characters.join("") : "…" + characters.slice(1 - length).join("");
}
