// The live rates: the cluster's, each host's, and the busiest hosts'.

import { chart, peak, sparkline } from "./chart.js";
import { empty, fill, hostLink, html, part } from "./dom.js";
import { byteRate, scaled, shortHost } from "./format.js";
import { shade, shadeLegend } from "./shade.js";

const tiles = html("div", { class: "tiles" });
/** @type {Host[] | undefined} */
let tiled;

// Up to this many hosts, a tile has room for its host's name.
const mostNamed = 48;

/** @param {Load} load */
const bothWays = ({ sent, received }) => (sent ?? 0) + (received ?? 0);

/**
 * Colours a tile for each host. The tiles stay, so that a click between two updates isn't lost.
 * @param {Load[]} loads
 * @param {Host[]} hosts
 */
function showLoads(loads, hosts) {
  const named = hosts.length <= mostNamed;
  if (tiled !== hosts) {
    tiled = hosts;
    tiles.replaceChildren();
    tiles.classList.toggle("named", named);
    hosts.forEach((host, i) => tiles.append(html("i", { "data-host": i }, named && shortHost(host.name, 11))));
    fill("load", tiles, html("div", { id: "load-legend" }));
  }
  const most = loads.reduce((most, load) => Math.max(most, bothWays(load)), 0);
  [...tiles.children].forEach((tile, i) => {
    const load = loads[i] ?? { sent: null, received: null, errors: null };
    const known = load.sent !== null || load.received !== null;
    const rates = known ? [`sent ${byteRate(load.sent)}`, `received ${byteRate(load.received)}`] : ["no rate"];
    if (load.errors) rates.push(`errors ${scaled(load.errors, "/s")}`);
    tile.className = load.errors ? "erring" : known ? shade(bothWays(load) / most) : "unknown";
    tile.setAttribute("data-tip", [hosts[i].name, ...rates].join("\n"));
  });
  fill("load-legend", shadeLegend("Each host, both ways: 0", byteRate(most), [["erring", "errors"], ["unknown", "no rate"]]));
}

/**
 * @param {Traffic} traffic
 * @param {Host[]} hosts
 */
function showBusiest(traffic, hosts) {
  const { busiest } = traffic;
  if (!busiest) {
    fill("busiest", empty(traffic.ages.length ? "No adapter has traffic. Darter's software transports have no port counters." : "Reading the counters…"));
    return;
  }
  const ceiling = Math.max(...busiest.map(peak));
  const rows = busiest.map((talker) =>
    html(
      "tr",
      {},
      html("td", {}, hostLink(talker.host, shortHost(hosts[talker.host].name, 16))),
      html("td", {}, sparkline(talker, traffic, ceiling)),
      html("td", { class: "number" }, byteRate(talker.sent.at(-1))),
      html("td", { class: "number" }, byteRate(talker.received.at(-1))),
    ),
  );
  const titles = [html("th", { colspan: 2 }, "Busiest hosts"), ["Sent", "Received"].map((title) => html("th", { class: "number" }, title))];
  fill("busiest", html("table", {}, html("thead", {}, html("tr", {}, ...titles)), html("tbody", {}, rows)));
}

/**
 * @param {Traffic} traffic
 * @param {Host[]} hosts
 */
export function showTraffic(traffic, hosts) {
  fill("total-chart", chart(traffic.total, traffic, part("total-chart").clientWidth, 180));
  showLoads(traffic.hosts, hosts);
  showBusiest(traffic, hosts);
}
