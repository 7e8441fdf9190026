// Keeps the page up to date. It asks for the status at each interval, and for a check's or a probe's result when that changes.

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
const versions = { check: "", probe: "" };
let wake = () => {};

/** @param {unknown} trouble */
function showAlert(trouble) {
  part("alert").hidden = !trouble;
  part("alert").textContent = trouble instanceof Error ? trouble.message : String(trouble ?? "");
}

/** Returns the check's findings and the probes', the critical ones first. */
function allFindings() {
  const critical = (/** @type {Finding} */ finding) => Number(finding.severity === "critical");
  return [...(overview?.findings ?? []), ...(matrix?.findings ?? [])].sort((a, b) => critical(b) - critical(a));
}

/** @param {Status} status */
function showJobs({ check, probe }) {
  control("check", HTMLButtonElement).disabled = check.running;
  control("probe", HTMLButtonElement).disabled = probe.running;
  fill("checked", check.running ? "Checking…" : check.version && `Checked ${duration(check.age)} ago`);
  fill("probed", probe.running ? "Probing…" : probe.version && `${duration(probe.age)} ago`);
}

/**
 * Fetches and shows the results that have changed. The others stay as they are, with what the reader has opened.
 * @param {Status} status
 */
async function showResults({ check, probe }) {
  if (check.version === versions.check && probe.version === versions.probe) return;
  if (probe.version !== versions.probe) {
    matrix = probe.version ? await getMatrix() : undefined;
    versions.probe = probe.version;
    showMatrix(matrix);
  }
  if (check.version && check.version !== versions.check) {
    overview = await getOverview();
    versions.check = check.version;
    showHosts(overview);
    showTopology(overview);
  }
  if (overview) showFindings(allFindings(), overview.hosts.length);
}

/** Brings the page up to date, and returns the seconds until that is next due. */
async function update() {
  const status = await getStatus(chosenHost());
  await showResults(status);
  showJobs(status);
  showAlert(status.check.error ?? status.probe.error ?? status.trafficError);
  if (overview && status.check.version) {
    showFigures(overview, allFindings(), status.traffic.now);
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
