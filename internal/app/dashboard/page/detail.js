// The dialog with all that is known of one host.

import { getDetail } from "./api.js";
import { chart } from "./chart.js";
import { control, fill, html, part } from "./dom.js";

const dialog = control("host", HTMLDialogElement);
let shown = -1;

/** Returns the host whose dialog is open, or -1. */
export const chosenHost = () => (dialog.open ? shown : -1);

/** @param {Table} table */
function drawTable({ title, rows }) {
  const lines = rows.map(([name, value]) => html("tr", {}, html("th", { scope: "row" }, name), html("td", {}, value)));
  return html("table", { class: "facts" }, html("caption", {}, title), html("tbody", {}, lines));
}

/**
 * @param {number} host
 * @param {string} name
 */
export async function openHost(host, name) {
  const { tables = [] } = await getDetail(host);
  shown = host;
  fill("host-name", name);
  fill("host-chart");
  fill("host-facts", tables.map(drawTable));
  dialog.showModal();
}

/** @param {Traffic} traffic */
export function showHostTraffic(traffic) {
  if (traffic.chosen) fill("host-chart", chart(traffic.chosen, traffic, part("host-chart").clientWidth, 140));
}

dialog.addEventListener("click", (event) => {
  const { left, right, top, bottom } = dialog.getBoundingClientRect();
  const outside = event.clientX < left || event.clientX > right || event.clientY < top || event.clientY > bottom;
  if (event.target === dialog && outside) dialog.close();
});
