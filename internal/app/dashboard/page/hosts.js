// The table of hosts.

import { control, empty, fill, hostLink, html, paged } from "./dom.js";
import { count } from "./format.js";

const filter = control("host-filter", HTMLInputElement);

/** @param {Cell} cell */
function valueCell({ text, odd }) {
  return html("td", {}, odd ? html("mark", { "data-tip": odd }, text) : text);
}

/**
 * @param {Group} group
 * @param {Host[]} all
 */
function nameCell({ label, hosts, severity, lines }, all) {
  const dot = html("i", { class: `dot ${severity || "good"}`, role: "img", "aria-label": severity || "healthy" });
  const attributes = { scope: "rowgroup", rowspan: lines?.length ?? 1 };
  if (hosts.length === 1) return html("th", attributes, dot, hostLink(hosts[0], all[hosts[0]].name));
  const members = html("div", { class: "members" });
  const more = paged(members, hosts, 24, (host) => html("span", {}, hostLink(host, all[host].name)));
  const summary = html("summary", {}, dot, count(hosts.length, "host"), html("span", { class: "names", "data-tip": label }, label));
  return html("th", attributes, html("details", {}, summary, members, more));
}

/**
 * @param {Group} group
 * @param {Overview} overview
 */
function groupRows(group, { hosts, columns = [] }) {
  const name = nameCell(group, hosts);
  if (!group.lines) {
    return html("tbody", {}, html("tr", {}, name, html("td", { colspan: columns.length + 1, class: "failure" }, group.failure)));
  }
  const rows = group.lines.map((line, i) => html("tr", {}, i === 0 && name, html("td", {}, line.ports), line.cells.map(valueCell)));
  return html("tbody", {}, rows);
}

/**
 * Returns a group if one of its values has the text, or else those of its hosts whose names do, each alone.
 * @param {Group} group
 * @param {Host[]} all
 * @param {string} wanted in lower case
 * @returns {Group[]}
 */
function matches(group, all, wanted) {
  const has = (/** @type {string} */ text) => text.toLowerCase().includes(wanted);
  if (!wanted || group.lines?.some((line) => line.cells.some((cell) => has(cell.text)))) return [group];
  return group.hosts.filter((host) => has(all[host].name)).map((host) => ({ ...group, hosts: [host] }));
}

/** @param {Overview} overview */
export function showHosts(overview) {
  filter.oninput = () => showHosts(overview);
  const wanted = filter.value.trim().toLowerCase();
  const groups = overview.groups.flatMap((group) => matches(group, overview.hosts, wanted));
  if (!groups.length) {
    fill("host-table", empty("No host has that name or value."));
    return;
  }
  const titles = ["Host", "Ports", ...(overview.columns ?? [])].map((title) => html("th", { scope: "col" }, title));
  const table = html("table", {}, html("thead", {}, html("tr", {}, titles)));
  const more = paged(table, groups, 25, (group) => groupRows(group, overview));
  fill("host-table", html("div", { class: "scroll" }, table), more);
}
