// Draws each network: its switches in tiers, and below each the adapters that hang on it.

import { empty, fill, html, part, svg } from "./dom.js";
import { shortened, shortHost } from "./format.js";

/** @typedef {{hub: Hub, x: number, y: number, room: number}} Spot a hub's centre, and the width that is its own */

const hubHeight = 24;
const leastRoom = 12;
const characterWidth = 6.6;
const rank = { "": 0, warning: 1, critical: 2 };

/**
 * Spreads each tier over the width, with the highest at the top.
 * @param {Hub[]} hubs
 * @param {number} available
 */
function arrange(hubs, available) {
  /** @type {number[]} */
  const sizes = [];
  const places = hubs.map(({ tier }) => (sizes[tier] = (sizes[tier] ?? 0) + 1) - 1);
  const width = Math.max(available, leastRoom * Math.max(...sizes.filter(Boolean)));
  const rise = sizes.length > 2 ? 130 : 210;
  const spots = hubs.map((hub, i) => {
    const room = width / sizes[hub.tier];
    return { hub, room, x: (places[i] + 0.5) * room, y: hubHeight + (sizes.length - 1 - hub.tier) * rise };
  });
  return { spots, width };
}

/** @param {Spot} spot */
function drawHub({ hub, x, y, room }) {
  const width = Math.min(room * 0.84, 150);
  const fits = Math.floor((width - 4) / characterWidth);
  const number = hub.name.match(/(\d+)\D*$/)?.[1] ?? ""; // which tells switches apart where names don't fit
  const label = hub.name.length <= fits || fits >= 10 ? shortened(hub.name, fits) : number.length <= fits && number;
  return svg(
    "g",
    { class: `hub ${hub.severity}`, "data-tip": hub.name },
    svg("rect", { x: x - width / 2, y: y - hubHeight / 2, width, height: hubHeight, rx: Math.min(5, width / 5) }),
    label && svg("text", { x, y: y + 4, "text-anchor": "middle" }, label),
  );
}

/**
 * Stacks a hub's endpoints below it: with their names if there is room, and else as small squares.
 * @param {Spot} spot
 */
function drawEndpoints({ hub: { endpoints = [] }, x, y, room }) {
  const usable = Math.min(room * 0.84, 640);
  const named = usable >= 70 && endpoints.length <= 8 * Math.max(1, Math.floor(usable / 100));
  const square = usable < 24 ? Math.max(8, Math.floor(usable / 2)) : 12;
  const [across, down] = named ? [Math.min(usable, 100), 28] : [square, square];
  const gap = named ? 4 : 2;
  const columns = Math.max(1, Math.min(endpoints.length, Math.floor(usable / across)));
  const top = y + hubHeight / 2 + (named ? 16 : 8);
  const shapes = endpoints.map(({ name, host, severity, detail }, i) => {
    const left = x + ((i % columns) - columns / 2) * across + gap / 2;
    const label = (host < 0 ? shortened : shortHost)(name, Math.floor((across - 10) / characterWidth));
    const upper = top + Math.floor(i / columns) * down;
    return svg(
      "g",
      { class: `endpoint ${named ? "named" : ""} ${severity}`, "data-tip": `${name}\n${detail}`, "data-host": host < 0 ? undefined : host },
      svg("rect", { x: left, y: upper, width: across - gap, height: down - gap, rx: named ? 4 : 2 }),
      named && svg("text", { x: left + (across - gap) / 2, y: upper + 16, "text-anchor": "middle" }, label),
    );
  });
  const stem = shapes.length > 0 && svg("path", { class: "trunk", d: `M${x} ${y}V${top}` });
  return { group: svg("g", {}, stem, shapes), bottom: top + Math.ceil(endpoints.length / columns) * down };
}

/**
 * @param {Trunk} trunk
 * @param {Spot[]} spots
 */
function drawTrunk({ ends, severity, detail }, spots) {
  const [a, b] = ends.map((end) => spots[end]);
  const d = a.y === b.y ? `M${a.x} ${a.y}Q${(a.x + b.x) / 2} ${a.y - 2 * hubHeight} ${b.x} ${b.y}` : `M${a.x} ${a.y}L${b.x} ${b.y}`;
  return svg("path", { class: `trunk ${severity}`, d, "data-tip": detail });
}

/**
 * @param {Diagram} diagram
 * @param {number} available
 */
function drawDiagram({ caption, hubs, trunks = [] }, available) {
  const { spots, width } = arrange(hubs, available);
  const stacks = spots.map(drawEndpoints);
  const height = stacks.reduce((height, stack) => Math.max(height, stack.bottom), 0);
  const lines = [...trunks].sort((a, b) => rank[a.severity] - rank[b.severity]).map((trunk) => drawTrunk(trunk, spots)); // faults on top
  const drawing = svg(
    "svg",
    { width, height, class: trunks.length > 100 ? "dense" : undefined, role: "img", "aria-label": caption },
    lines,
    stacks.map((stack) => stack.group),
    spots.map(drawHub),
  );
  return html("figure", {}, html("figcaption", { class: "caption" }, caption), html("div", { class: "scroll" }, drawing));
}

/** @param {Overview} overview */
export function showTopology({ diagrams, unwalked }) {
  const note = unwalked && empty(`Not drawn: ${unwalked}`);
  if (!diagrams) {
    fill("maps", note || empty("No host that answers has an adapter on a network."));
    return;
  }
  const width = part("maps").clientWidth;
  const keys = ["warning", "critical"].flatMap((severity) => [html("i", { class: `swatch ${severity}` }), severity]);
  fill("maps", note, diagrams.map((diagram) => drawDiagram(diagram, width)), html("p", { class: "legend" }, "Places with a finding:", keys));
}
