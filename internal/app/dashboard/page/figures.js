// The row of figures that heads the page.

import { fill, html } from "./dom.js";
import { byteRate, count, scaled } from "./format.js";

/**
 * @param {string} label
 * @param {string} value
 * @param {string} note
 * @param {string} tone
 */
function figure(label, value, note, tone = "") {
  return html("div", { class: `figure ${tone}` }, html("span", {}, label), html("strong", {}, value, " ", html("small", {}, note)));
}

/**
 * @param {Overview} overview
 * @param {Load} now
 */
export function showFigures({ hosts, answering, ports, activePorts, findings = [] }, now) {
  const critical = findings.filter((finding) => finding.severity === "critical").length;
  const verdict = findings.length ? count(findings.length, "finding") : "Healthy";
  document.title = `${verdict} · Darter`;
  fill(
    "figures",
    figure("Cluster", verdict, critical ? `${critical} critical` : "", findings[0]?.severity ?? "good"),
    figure("Hosts that answer", `${answering}`, `of ${hosts.length}`),
    figure("Active ports", `${activePorts}`, `of ${ports}`),
    figure("Sent", byteRate(now.sent), ""),
    figure("Errors", scaled(now.errors, "").trim(), "a second", now.errors ? "warning" : ""),
  );
}
