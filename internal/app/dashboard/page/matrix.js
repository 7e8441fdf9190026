// The probes' heat map. Where hosts are too many for a cell each, a cell shows the worst pair of a block, and opens it.

import { control, empty, fill, html, part, svg } from "./dom.js";
import { byteRate, count, latency, shortHost } from "./format.js";
import { shade, shadeLegend } from "./shade.js";

/** @typedef {{row: number, column: number, size: number}} Block the first host down and across, and how many */
/** @typedef {{row: number, column: number, worst: Probe, probes: number, failures: number}} Square */

const mostSquares = 40; // along a side
const choice = control("probe-measure", HTMLSelectElement);

const measures = {
  bandwidth: { of: (/** @type {Probe} */ probe) => probe.bandwidth ?? 0, write: byteRate, worse: -1 },
  latency: { of: (/** @type {Probe} */ probe) => probe.latency ?? 0, write: latency, worse: 1 },
};
const chosen = () => (choice.value === "latency" ? measures.latency : measures.bandwidth);

/**
 * Gathers the probes within a block into squares of step by step hosts. A probe runs both ways, and so is in two.
 * @param {Probe[]} probes
 * @param {Block} block
 * @param {number} step
 */
function gather(probes, block, step) {
  const measure = chosen();
  const badness = (/** @type {Probe} */ probe) => (probe.failure ? Infinity : measure.worse * measure.of(probe));
  /** @type {Map<number, Square>} */
  const squares = new Map();
  for (const probe of probes) {
    for (const [from, to] of [[probe.from, probe.to], [probe.to, probe.from]]) {
      const [down, across] = [from - block.row, to - block.column];
      if (Math.min(down, across) < 0 || Math.max(down, across) >= block.size) continue;
      const [row, column] = [Math.floor(down / step), Math.floor(across / step)];
      const square = squares.get(row * mostSquares + column) ?? { row, column, worst: probe, probes: 0, failures: 0 };
      squares.set(row * mostSquares + column, square);
      if (badness(probe) > badness(square.worst)) square.worst = probe;
      if (from > to && row === column && block.row === block.column) continue; // its mirror image is here too
      square.probes++;
      if (probe.failure) square.failures++;
    }
  }
  return [...squares.values()];
}

/**
 * @param {Square} square
 * @param {string[]} hosts
 * @param {boolean} opens
 */
function describe({ worst, probes, failures }, hosts, opens) {
  const result = worst.failure ?? `${byteRate(worst.bandwidth ?? 0)}, ${latency(worst.latency ?? 0)}, on ${worst.transport}`;
  const pair = `${hosts[worst.from]} and ${hosts[worst.to]}\n${result}`;
  return opens ? `${count(probes, "pair")}, of which ${failures} failed. The worst:\n${pair}\nClick to open.` : pair;
}

/**
 * @param {Matrix} matrix
 * @param {Block} block
 */
function draw(matrix, block) {
  const { hosts, probes = [] } = matrix;
  const step = Math.ceil(block.size / mostSquares);
  const side = Math.ceil(block.size / step);
  const longest = Math.min(14, hosts.reduce((longest, name) => Math.max(longest, name.length), 0));
  const margin = 10 + 7 * longest;
  const pitch = Math.max(6, Math.min(24, Math.floor((part("matrix").clientWidth - margin) / side)));
  const measure = chosen();
  const most = probes.reduce((most, probe) => Math.max(most, probe.failure ? 0 : measure.of(probe)), 0);

  const labels = [];
  for (let i = 0; i < side; i += Math.ceil(15 / pitch)) {
    const middle = margin + (i + 0.5) * pitch + 3;
    const name = (/** @type {number} */ first) => shortHost(hosts[first + i * step] ?? "", longest);
    labels.push(
      svg("text", { x: margin - 6, y: middle, "text-anchor": "end" }, name(block.row)),
      svg("text", { transform: `translate(${middle} ${margin - 6}) rotate(-90)` }, name(block.column)),
    );
  }
  const squares = gather(probes, block, step).map((square) => {
    const rect = svg("rect", {
      x: margin + square.column * pitch,
      y: margin + square.row * pitch,
      width: pitch - 1,
      height: pitch - 1,
      rx: pitch > 16 ? 2 : 1,
      class: `square ${square.worst.failure ? "failed" : shade(measure.of(square.worst) / most)}${step > 1 ? " opens" : ""}`,
      "data-tip": describe(square, hosts, step > 1),
    });
    if (step > 1) {
      rect.onclick = () => draw(matrix, { row: block.row + square.row * step, column: block.column + square.column * step, size: step });
    }
    return rect;
  });

  const size = margin + side * pitch;
  const ground = svg("rect", { class: "untried", x: margin, y: margin, width: side * pitch - 1, height: side * pitch - 1 });
  const failures = probes.filter((probe) => probe.failure).length;
  const tally = `${count(probes.length, "pair")} tried, ${failures || "none"} failed.`;
  const back = html("button", { type: "button", class: "link" }, "Back to all hosts");
  back.onclick = () => showMatrix(matrix);
  choice.onchange = () => draw(matrix, block);
  fill(
    "matrix",
    html("p", { class: "caption" }, tally, step > 1 && ` A square shows the worst among ${step} × ${step} hosts.`, " ", block.size < hosts.length && back),
    svg("svg", { width: size, height: size, role: "img", "aria-label": tally }, labels, ground, squares),
    shadeLegend("0", measure.write(most), [["failed", "failed"], ["untried", "not tried"]]),
  );
}

/** @param {Matrix | undefined} matrix */
export function showMatrix(matrix) {
  choice.hidden = !matrix?.probes;
  if (matrix?.probes) draw(matrix, { row: 0, column: 0, size: matrix.hosts.length });
  else if (matrix) fill("matrix", empty("No pair was tried: probes need two agents that answer."));
  else fill("matrix", empty("Probes make small and large transfers between pairs of hosts, and check the bytes. They load the network, so they run only when you ask."));
}
