// @ts-check
// Everything from the cluster reaches the page as a text node, and never as markup.

/**
 * @typedef {Node | string} Content
 * @typedef {{pool: string, outcome: string, pricePerHour: number | null, refusal: string | null}} Bid
 * @typedef {{at: string, seconds: number, pods: number, nodes: number, pricePerHour: number, refused: number, bids: Bid[]}} Auction
 * @typedef {{name: string, nodes: number, pricePerHour: number, spotShares: [string, number][], problems: string[]}} Pool
 * @typedef {{name: string, pool: string, offering: string, state: string, pods: number, cpu: number, memory: number, pricePerHour: number | null}} Host
 * @typedef {{example: string, count: number, state: string, reason: string}} Waiting
 * @typedef {{node: string, cause: string, since: string | null, podsLeft: number, blocker: string | null}} Drain
 * @typedef {{kind: string, count: number, waiting: number, fullest: number, handled: number, restarts: number}} Actors
 * @typedef {{name: string, isSelf: boolean, isLeader: boolean, shards: number}} Replica
 */
/**
 * @template T
 * @typedef {{rows: T[], total: number, page: number, pages: number}} Part
 */
/**
 * @typedef {{
 *   cluster: string, now: string, problems: string[], nodeCount: number, podCount: number, pendingCount: number,
 *   pricePerHour: number, prices: [string, number][], fills: number[], pools: Pool[], waiting: Part<Waiting>,
 *   auctions: Auction[], drains: Part<Drain>, actors: Actors[], replicas: Replica[], nodes: Part<Host>
 * }} Overview
 */

const POLL_MILLIS = 3000;
const TYPES_NAMED = 8;

/** The selection lives in the address, so that it can be shared. */
const selection = new URLSearchParams(location.hash.slice(1));
let latestRequest = 0;
let timer = 0;

/** @type {(id: string) => HTMLInputElement} */
const byId = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @type {(tag: string, className: string, ...content: Content[]) => HTMLElement} */
function make(tag, className, ...content) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...content);
  return element;
}

/** What has not changed is left alone, so that text can be selected. @type {(id: string, ...content: Content[]) => void} */
function show(id, ...content) {
  const place = byId(id);
  const fresh = /** @type {HTMLElement} */ (place.cloneNode());
  fresh.append(...content);
  if (!fresh.isEqualNode(place)) place.replaceChildren(...fresh.childNodes);
}

/** @type {(price: number | null) => string} */
const dollars = (price) => (price === null ? "" : `$${price.toFixed(price < 10 ? 3 : 2)}`);
/** @type {(share: number) => string} */
const percent = (share) => `${Math.round(100 * share)}%`;
/** @type {(count: number) => string} */
const number = (count) => count.toLocaleString("en");
/** @type {(time: string) => string} */
const clock = (time) => new Date(time).toLocaleTimeString([], {hour12: false});

/** @type {(head: string[], rows: Content[][], empty: string) => HTMLElement} */
function table(head, rows, empty) {
  if (rows.length === 0) return make("p", "faint", empty);
  /** @type {(tag: string, cells: Content[]) => HTMLElement} */
  const row = (tag, cells) => make("tr", "", ...cells.map((cell) => make(tag, "", cell)));
  return make("table", "", make("thead", "", row("th", head)), make("tbody", "", ...rows.map((cells) => row("td", cells))));
}

/** @type {(part: Part<unknown>) => Content} */
const rest = ({rows, total}) => (total > rows.length ? make("p", "faint", `and ${number(total - rows.length)} more`) : "");

/** @type {(share: number) => HTMLElement} */
function segment(share) {
  const element = make("i", "");
  element.style.width = `${100 * Math.min(share, 1)}%`;
  return element;
}

/** @type {(share: number) => HTMLElement} */
const bar = (share) => make("span", "", make("span", "bar", segment(share)), percent(share));

/** @type {(shares: [string, number][]) => Content} */
function mix(shares) {
  if (shares.length === 0) return make("span", "faint", "no spot nodes");
  const segments = shares.map(([type, share], at) => {
    const element = segment(share);
    element.title = `${type} ${percent(share)}`;
    element.style.background = `hsl(${(215 + 67 * at) % 360} 55% 55%)`;
    return element;
  });
  const named = segments.slice(0, TYPES_NAMED).map((element) => element.title).join(", ");
  const more = shares.length > TYPES_NAMED ? ` and ${shares.length - TYPES_NAMED} more` : "";
  return make("div", "", make("span", "bar mix", ...segments), named + more);
}

/** Steps through points whose coordinates run from 0 to 1. @type {(points: number[][], top: string, ends: string[]) => Content[]} */
function chart(points, top, ends) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  const steps = points.map(([x, y]) => `H${(1000 * x).toFixed(1)}V${(100 - 98 * y).toFixed(1)}`);
  path.setAttribute("d", `M0 102${steps.join("")}H1002V102`);
  svg.setAttribute("viewBox", "0 0 1000 100");
  svg.setAttribute("preserveAspectRatio", "none");
  svg.append(path);
  return [make("div", "faint", top), svg, make("div", "ends", ...ends.map((end) => make("span", "", end)))];
}

/** @type {(overview: Overview) => void} */
function showCharts({prices, fills, now}) {
  const start = Date.parse(prices[0][0]);
  const span = Math.max(Date.parse(now) - start, 1);
  const peak = prices.reduce((most, [, price]) => Math.max(most, price), 0);
  const points = prices.map(([time, price]) => [(Date.parse(time) - start) / span, price / (peak || 1)]);
  show("prices", ...chart(points, dollars(peak), [clock(prices[0][0]), clock(now)]));
  const steps = fills.flatMap((fill, at) => (fill === fills[at - 1] ? [] : [[at / fills.length, fill / 100]]));
  show("fills", ...chart(steps, "100%", ["fullest", "emptiest"]));
}

/** @type {(bid: Bid) => HTMLElement} */
function bidLine({pool, pricePerHour, refusal}) {
  return pricePerHour === null ? make("div", "faint", `${pool}: ${refusal}`) : make("div", "", `${pool}: ${dollars(pricePerHour)}`);
}

/** @type {(overview: Overview) => void} */
function render(overview) {
  const {nodes, waiting, drains} = overview;
  const totals = [
    ["Nodes", number(overview.nodeCount)],
    ["Pods", number(overview.podCount)],
    ["Pending", number(overview.pendingCount)],
    ["Draining", number(drains.total)],
    ["Per hour", dollars(overview.pricePerHour)],
  ];
  show("cluster", overview.cluster);
  show("totals", ...totals.map(([name, value]) => make("div", "", make("dt", "", name), make("dd", "", value))));
  show("problems", ...overview.problems.map((problem) => make("li", "", problem)));
  showCharts(overview);
  show("pools", table(["Pool", "Nodes", "Per hour", "Spot vCPUs by type"], overview.pools.map((pool) => [
    pool.name, number(pool.nodes), dollars(pool.pricePerHour),
    make("div", "", mix(pool.spotShares), ...pool.problems.map((problem) => make("p", "bad", problem))),
  ]), "There is no NodePool."));
  show("waiting", table(["Pods like", "Count", "Why"], waiting.rows.map((pods) => [
    pods.example, number(pods.count), make("span", pods.state === "refused" ? "bad" : "", pods.reason),
  ]), "None."), rest(waiting));
  show("drains", table(["Node", "Cause", "Since", "Pods", "Blocked by"], drains.rows.map((drain) => [
    drain.node, drain.cause, drain.since ? clock(drain.since) : "", number(drain.podsLeft), make("span", "bad", drain.blocker ?? ""),
  ]), "None."), rest(drains));
  show("nodes", table(["Node", "Pool", "Offering", "State", "Pods", "CPU", "Memory", "Per hour"], nodes.rows.map((node) => [
    node.name, node.pool, node.offering, node.state, number(node.pods), bar(node.cpu), bar(node.memory), dollars(node.pricePerHour),
  ]), "No node matches."));
  show("place", `${number(nodes.total)} nodes, page ${nodes.page + 1} of ${nodes.pages}`);
  selection.set("page", String(nodes.page));
  byId("previous").disabled = nodes.page === 0;
  byId("next").disabled = nodes.page + 1 === nodes.pages;
  show("auctions", table(["At", "Pods", "Refused", "Nodes", "Per hour", "Took", "Bids"], overview.auctions.map((auction) => [
    clock(auction.at), number(auction.pods), number(auction.refused), number(auction.nodes), dollars(auction.pricePerHour),
    `${Math.round(1000 * auction.seconds)}\u00a0ms`, make("div", "", ...auction.bids.map(bidLine)),
  ]), "None yet."));
  show("actors", table(["Kind", "Actors", "Mail waiting", "Fullest mailbox", "Handled", "Restarts"], overview.actors.map((actors) => [
    actors.kind, number(actors.count), number(actors.waiting), bar(actors.fullest), number(actors.handled),
    make("span", actors.restarts > 0 ? "bad" : "", number(actors.restarts)),
  ]), "None."));
  show("replicas", table(["Replica", "Role", "Shards"], overview.replicas.map((replica) => [
    replica.name + (replica.isSelf ? " (this one)" : ""), replica.isLeader ? "leader" : "follower", number(replica.shards),
  ]), "None holds a Lease."));
}

/** @returns {Promise<void>} */
async function refresh() {
  const request = ++latestRequest;
  clearTimeout(timer);
  try {
    const response = await fetch(`overview.json?${selection}`);
    if (!response.ok) throw new Error(`status ${response.status}`);
    const overview = await response.json();
    if (request === latestRequest) render(overview);
  } catch (error) {
    show("problems", make("li", "", `The controller does not answer, so this is out of date (${error}).`));
  }
  if (request === latestRequest && !document.hidden) timer = setTimeout(refresh, POLL_MILLIS);
}

/** @type {(key: string, value: string) => void} */
function select(key, value) {
  selection.set("page", "0");
  selection.set(key, value);
  history.replaceState(null, "", `#${selection}`);
  refresh();
}

byId("filter").value = selection.get("filter") ?? "";
byId("sort").value = selection.get("sort") ?? "price";
for (const id of ["filter", "sort"]) byId(id).addEventListener("input", () => select(id, byId(id).value));
byId("previous").addEventListener("click", () => select("page", String(Number(selection.get("page")) - 1)));
byId("next").addEventListener("click", () => select("page", String(Number(selection.get("page")) + 1)));
document.addEventListener("visibilitychange", refresh);
refresh();
