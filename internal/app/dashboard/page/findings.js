// The list of findings.

import { empty, fill, hostLink, html, paged, part } from "./dom.js";
import { count } from "./format.js";

/** @param {Place} place */
const placeRow = (place) => html("tr", {}, html("td", {}, hostLink(place.host, place.label)), html("td", {}, place.evidence));

/** @param {Finding} finding */
function findingRow(finding) {
  const { id, severity, summary, cure, where, places } = finding;
  const rows = html("tbody");
  const more = paged(rows, places, 10, placeRow);
  return html(
    "details",
    { class: `finding ${severity}`, "data-id": id, "data-key": `${id} ${summary}` },
    html(
      "summary",
      {},
      html("span", { class: `badge ${severity}` }, severity),
      html("span", { class: "what" }, html("strong", {}, summary), html("span", { class: "cure" }, cure)),
      html("span", { class: "where" }, html("span", { class: "names" }, where), html("small", {}, `${id} · ${count(places.length, "place")}`)),
    ),
    html("div", { class: "evidence" }, html("table", {}, rows), more),
  );
}

/**
 * Shows findings, and keeps open those that were.
 * @param {Overview} overview
 */
export function showFindings({ findings, hosts, aliases = [] }) {
  const notes = aliases.map((alias) => empty(`Note: ${alias}`));
  if (!findings) {
    fill("finding-list", html("p", { class: "empty good" }, `The check of ${count(hosts.length, "host")} found nothing wrong.`), notes);
    return;
  }
  const open = new Set([...part("finding-list").querySelectorAll("details[open]")].map((row) => row.getAttribute("data-key")));
  const list = html("div");
  const more = paged(list, findings, 40, (finding) => {
    const row = findingRow(finding);
    row.open = open.has(row.getAttribute("data-key"));
    return row;
  });
  fill("finding-list", list, more, notes);
}
