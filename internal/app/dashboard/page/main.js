// Keeps the page up to date. It asks for the status at each interval, and for the overview or the matrix when that changes.

import { getMatrix, getOverview, getStatus, start } from "./api.js";
import { chosenHost, openHost, showHostTraffic } from "./detail.js";
import { control, fill, part } from "./dom.js";
import { showFigures } from "./figures.js";
import { showFindings } from "./findings.js";
import { duration } from "./format.js";
import { showHosts } from "./hosts.js";
import { showMatrix } from "./matrix.js";
import { followPointer } from "./tip.js";
import { showTopology } from "./topology.js";
import { showTraffic } from "./traffic.js";

/** @type {Overview | undefined} */
let overview;
/** @type {Matrix | undefined} */
let matrix;
const versions = { overview: "", matrix: "" };
let wake = () => {};

/** @param {unknown} trouble */
function showAlert(trouble) {
  part("alert").hidden = !trouble;
  part("alert").textContent = trouble instanceof Error ? trouble.message : String(trouble ?? "");
}

/** @param {Status} status */
function showJobs({ check, probe }) {
  control("check", HTMLButtonElement).disabled = check.running;
  control("probe", HTMLButtonElement).disabled = probe.running;
  fill("checked", check.running ? "Checking…" : check.age !== null && `Checked ${duration(check.age)} ago`);
  fill("probed", probe.running ? "Probing…" : probe.age !== null && `${duration(probe.age)} ago`);
}

/**
 * Fetches and shows the results that have changed. The others stay as they are, with what the reader has opened.
 * @param {Status} status
 */
async function showResults(status) {
  if (status.matrix !== versions.matrix) {
    matrix = status.matrix ? await getMatrix() : undefined;
    versions.matrix = status.matrix;
    showMatrix(matrix);
  }
  if (status.overview && status.overview !== versions.overview) {
    overview = await getOverview();
    versions.overview = status.overview;
    showFindings(overview);
    showHosts(overview);
    showTopology(overview);
  }
}

/** Brings the page up to date, and returns the seconds until that is next due. */
async function update() {
  const status = await getStatus(chosenHost());
  await showResults(status);
  showJobs(status);
  showAlert(status.check.error ?? status.probe.error ?? status.trafficError);
  if (overview && status.overview) {
    showFigures(overview, status.traffic.now);
    showTraffic(status.traffic, overview.hosts);
    showHostTraffic(status.traffic);
  }
  return status.check.running || status.probe.running ? Math.min(status.interval, 0.5) : status.interval;
}

function listen() {
  for (const job of /** @type {const} */ (["check", "probe"])) {
    part(job).onclick = () => start(job).then(() => wake(), showAlert);
  }
  addEventListener("click", ({ target }) => {
    const host = target instanceof Element && target.closest("[data-host]")?.getAttribute("data-host");
    if (host && overview) openHost(Number(host), overview.hosts[Number(host)].name).then(() => wake(), showAlert);
  });
  addEventListener("resize", () => {
    showMatrix(matrix);
    if (overview) showTopology(overview);
    wake();
  });
  addEventListener("visibilitychange", () => wake());
}

followPointer();
listen();
showMatrix(undefined);
for (;;) {
  const woken = new Promise((resolve) => (wake = () => resolve(undefined)));
  let seconds = 2;
  try {
    if (!document.hidden) seconds = await update(); // so that a forgotten tab doesn't keep the agents busy
    document.body.classList.remove("stale");
  } catch (error) {
    showAlert(error);
    document.body.classList.add("stale");
  }
  await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, 1000 * seconds))]);
}
