// Draws status.json and history.json, and asks for them again every two seconds.
import { Chart, roundTop } from "./chart.js";
import "./search.js";
import { amount, badge, bitRate, count, duration, element, fillTable, note, percent, rate, size, toneOf, update } from "./show.js";

const REFRESH_MS = 2000, PATIENCE_MS = 10000, HOUR = 3600;
const PROBLEMS_SHOWN = 5, NEIGHBOURS_SHOWN = 8, ROWS_SHOWN = 10;

const byId = (id) => document.getElementById(id);
const join = (...parts) => parts.filter((part) => part).join(" · ");

function notice(tone, word, message, remedy) {
  const words = element("div", "", element("p", "", message), note(remedy && `Remedy: ${remedy}`));
  return element("div", tone, badge(word, tone), words);
}

function moodOf(status) {
  if (!status.healthy) return ["bad", "Failing"];
  return status.problems.length ? ["warn", "Warning"] : ["good", "Healthy"];
}

function drawVerdict(status) {
  const notices = status.problems.slice(0, PROBLEMS_SHOWN).map(({ level, message, remedy }) =>
    level === "fault" ? notice("bad", "Fault", message, remedy) : notice("warn", "Warning", message, remedy));
  const more = status.problems.length - notices.length;
  if (more) notices.push(notice("idle", "More", `${more} more, which pqrelay status lists`));
  update(byId("verdict"), ...(notices.length ? notices : [notice("good", "Healthy", status.summary)]));
  byId("name").textContent = status.name;
  byId("about").textContent = `pqrelay ${status.version} · up ${duration(status.uptime_seconds)}`;
  document.title = `${moodOf(status)[1]} · ${status.name} · pqrelay`;
}

// A peer that connects to us and has left is no fault of this relay's.
function linkState(link) {
  if (link.state !== "down" || link.configured) return link.state;
  return link.held && link.direction === "out" ? "away" : "left";
}

// NGAS's clients give no name, and subscribe to nothing.
const isNgasClient = (link) => link.protocol === "ngas" && !link.configured;
const linkTitle = (link) => link.peer_name ?? (link.configured || isNgasClient(link) ? link.peer : link.name);
const linkProtocol = (link) => link.protocol !== "usw" && link.protocol.toUpperCase();
const troubleTone = (row) => ({ fault: "bad", warning: "warn" })[row.trouble];
const workerState = (worker) => (worker.failing ? "failing" : worker.state);
const workerIsWell = (worker) => workerState(worker) === "up" && !worker.last_error;

function linkRole(link) {
  if (link.configured) return link.direction === "in" ? "upstream" : "pushed to";
  if (isNgasClient(link)) return link.direction === "in" ? "uploads" : "downloads";
  return link.direction === "in" ? "sender" : "subscriber";
}

function linkPlace(link) {
  if (link.configured) return link.worker;
  return isNgasClient(link) ? linkRole(link) : `${linkRole(link)} at ${link.peer}`;
}

function linkNeighbour(link, ago) {
  const doing = link.state === "down" ? `went down ${ago(link.since)}` : rate(link.bytes_per_second);
  const lag = link.state !== "down" && link.lag_seconds >= 1 && `${duration(link.lag_seconds)} behind`;
  return { title: linkTitle(link), state: linkState(link), tone: troubleTone(link),
    detail: join(linkRole(link), link.peer_name && link.peer, linkProtocol(link), link.held && "held", doing, lag) };
}

function workerNeighbours(status, ...kinds) {
  return status.workers.flatMap((worker) => {
    const [kind, ...place] = worker.name.split(" ");
    const detail = join(kind, rate(worker.bytes_per_second), worker.backlog && `${count(worker.backlog)} waiting`);
    return kinds.includes(kind) ? [{ title: place.join(" "), state: workerState(worker), detail }] : [];
  });
}

function holdNeighbour(hold) {
  const detail = join(`for ${duration(hold.away_seconds)}`, `${size(hold.bytes)} held`,
    hold.seconds_to_full > 0 && `full in ${duration(hold.seconds_to_full)}`, hold.blocking && "blocks the queue");
  return { title: hold.name, state: "away", tone: hold.blocking ? "bad" : "warn", detail };
}

function drawNeighbours(list, neighbours, whenEmpty) {
  const tone = (each) => each.tone ?? toneOf(each.state);
  const rank = (each) => ["bad", "warn", "good", "idle"].indexOf(tone(each));
  const cards = neighbours.sort((a, b) => rank(a) - rank(b)).slice(0, NEIGHBOURS_SHOWN).map((each) =>
    element("li", tone(each),
      element("div", "heading", element("h3", "", each.title), badge(each.state, tone(each))), note(each.detail)));
  const more = neighbours.length - cards.length;
  if (more || !cards.length) cards.push(element("li", "empty", more ? `and ${more} more, listed below` : whenEmpty));
  update(list, ...cards);
}

function gauge(...shares) {
  const bars = shares.map((share, at) => {
    const bar = element("div", at ? "second" : "first");
    bar.style.width = `${share * 100}%`;
    return bar;
  });
  return element("div", "gauge", ...bars);
}

function queueFigures({ queue, bytes_per_second }) {
  const inserted = Number(queue.products_per_second.toPrecision(3)).toLocaleString("en-US");
  const reach = queue.products && `reaches back ${duration(queue.oldest_seconds)}`;
  return [
    element("p", "figure", rate(bytes_per_second)),
    note(`${amount(queue.products_per_second, "new product", inserted)} a second`),
    gauge(queue.fill, queue.held),
    element("small", "", element("span", "key first", `${percent(queue.fill)} of ${size(queue.capacity_bytes)} used`),
      element("span", "key second", `${percent(queue.held)} held`)),
    note(join(amount(queue.products, "product"), reach)),
  ];
}

function drawCustody({ workers }) {
  const ofKind = (kind) => workers.filter((worker) => worker.name.startsWith(`${kind} `));
  const watchers = ofKind("watch"), sum = (key) => watchers.reduce((total, worker) => total + worker[key], 0);
  const known = watchers.length && watchers.every((worker) => worker.state !== "down");
  if (!known && !sum("unsafe")) return update(byId("unsafe"));
  if (!sum("unsafe")) return update(byId("unsafe"), badge("Every file taken is safe", "good"));
  const [oldest] = watchers.filter((worker) => worker.unsafe_oldest).sort((a, b) => b.unsafe_seconds - a.unsafe_seconds);
  update(byId("unsafe"), badge(`${amount(sum("unsafe"), "file")} not yet safe`, sum("unsafe_stuck") ? "warn" : "idle"),
    ...(oldest ? [note(`the oldest, for ${duration(oldest.unsafe_seconds)}: ${oldest.unsafe_oldest}`)] : []));
}

function drawFlow(status, ago) {
  const away = status.holds.filter((hold) => !hold.connected && hold.kind === "subscriber" && !hold.worker);
  const shown = (link) => link.state !== "down" || link.configured || !away.some((hold) => hold.name === link.name);
  const links = (direction) => status.links.filter((link) => link.direction === direction && shown(link))
    .map((link) => linkNeighbour(link, ago));
  drawNeighbours(byId("sources"), [...links("in"), ...workerNeighbours(status, "watch")], "Local inserts only");
  drawNeighbours(byId("destinations"),
    [...links("out"), ...away.map(holdNeighbour), ...workerNeighbours(status, "store", "rules")], "No subscribers yet");
  byId("relay").className = moodOf(status)[0];
  update(byId("relay"), element("h3", "", status.name),
    ...(status.queue ? queueFigures(status) : [note("The queue does not answer")]));
}

function holdState(hold) {
  if (hold.blocking) return badge("blocking", hold.advancing ? "warn" : "bad");
  return hold.connected ? badge("connected", "good") : badge("away");
}

const lastError = (row, ago) => note(row.last_error && `Last error, ${ago(row.last_error_time)}: ${row.last_error}`);
const ifRan = (cell) => (probe) => (probe.ok ? cell(probe) : "");

// The rows come with those in trouble first, so the rest can wait behind a button.
function drawTable(id, rows, whenEmpty, columns) {
  const section = byId(id), more = section.querySelector("button") ?? section.appendChild(element("button", "more"));
  const all = more.ariaExpanded === "true";
  section.hidden = !rows.length && !whenEmpty;
  more.hidden = rows.length <= ROWS_SHOWN;
  more.textContent = all ? "Show fewer" : `Show all ${count(rows.length)}`;
  more.onclick = () => {
    more.ariaExpanded = !all;
    drawTable(id, rows, whenEmpty, columns);
  };
  fillTable(section.querySelector("table"), all ? rows : rows.slice(0, ROWS_SHOWN), columns, whenEmpty);
}

const tonesOfMirror = { comparing: "good", fetching: "good" };

function progressOf({ bytes, total, idle, has_hole }) {
  const done = total ? `${size(bytes)} of ${size(total)} (${Math.floor(100 * bytes / total)}%)` : size(bytes);
  return [total && gauge(bytes / total), note(join(done, idle && "idle", has_hole && "with a hole"))];
}

function drawTables(status, ago) {
  drawTable("large", status.large_files, "", [
    ["File", "", (file) => file.id],
    ["Stage", "", (file) => [file.stage, note(file.by)]],
    ["Progress", "wide", progressOf],
    ["Rate", "number", (file) => rate(file.bytes_per_second)],
    ["Time left", "number", (file) => (file.seconds_left === null ? "–" : duration(file.seconds_left))],
  ]);
  drawTable("links", status.links, "", [
    ["Link", "", (link) => [linkTitle(link), note(join(linkPlace(link), linkProtocol(link))), lastError(link, ago)]],
    ["State", "", (link) => badge(linkState(link), troubleTone(link))],
    ["Rate", "number", (link) => rate(link.bytes_per_second)],
    ["Carried", "number", (link) => [size(link.bytes), note(amount(link.products, "product"))]],
    ["Lag", "number", (link) => [duration(link.lag_seconds), note(`${count(link.lag_products)} · ${size(link.lag_bytes)}`)]],
    ["Round trip", "number", (link) =>
      link.streams ? [link.rtt_ms ? duration(link.rtt_ms / 1000) : "–", note(`${link.streams} × TCP`)] : "–"],
    ["Gaps", "number", (link) => count(link.gaps)],
  ]);
  drawTable("holds", status.holds, "", [
    ["Hold", "", (hold) => hold.name],
    ["State", "", holdState],
    ["Held", "number", (hold) => `${size(hold.bytes)} (${percent(hold.share)})`],
    ["Oldest", "number", (hold) => duration(hold.oldest_seconds)],
    ["Queue full in", "number", (hold) => (hold.seconds_to_full === null ? "–" : duration(hold.seconds_to_full))],
  ]);
  drawTable("mirrors", status.mirrors, "", [
    ["Peer", "", (mirror) => mirror.peer],
    ["State", "", (mirror) => badge(mirror.state, mirror.failed ? "bad" : tonesOfMirror[mirror.state])],
    ["Progress", "wide", (mirror) => [mirror.message,
      note(mirror.last_mended && `mended ${mirror.last_mended}, ${ago(mirror.last_mended_time)}`)]],
    ["Fetched", "number", (mirror) => count(mirror.fetched)],
    ["Mended", "number", (mirror) => count(mirror.mended)],
  ]);
  drawTable("feeds", status.feeds, "Nothing has arrived yet", [
    ["Feed", "", (feed) => feed.feed],
    ["Products", "number", (feed) => count(feed.products)],
    ["Bytes", "number", (feed) => size(feed.bytes)],
    ["Mean delay from origin", "number", (feed) => (feed.products ? duration(feed.delay_seconds_sum / feed.products) : "–")],
    ["Last product", "number", (feed) => ago(feed.last_inserted)],
  ]);
  drawTable("products", status.recent_products, "Nothing has arrived yet", [
    ["Id", "", (product) => product.id],
    ["Feed", "", (product) => product.feed],
    ["Origin", "", (product) => product.origin],
    ["Size", "number", (product) => size(product.size)],
    ["Delay", "number", (product) => duration(product.delay_seconds)],
    ["Arrived", "number", (product) => ago(product.inserted)],
  ]);
  const { gaps, products, overruns } = status.losses;
  const losing = overruns.map((reader) =>
    ({ who: reader.name, message: `up to ${amount(reader.products, "product")} evicted so far, since it has no hold` }));
  byId("lost").textContent = gaps ? join(amount(gaps, "gap"), products && `up to ${amount(products, "product")} in all`) : "";
  drawTable("gaps", [...losing, ...status.recent_gaps], "No loss is known here", [
    ["Met by", "", (gap) => gap.who],
    ["What was lost", "wide", (gap) => gap.message],
    ["When", "number", (gap) => (gap.logged ? ago(gap.logged) : "now")],
  ]);
  drawTable("probes", status.probes, "", [
    ["Path to", "", (probe) => [probe.peer, note(probe.verdict), ...probe.remedy.map((line) => element("code", "", line))]],
    ["One stream", "number", ifRan((probe) => bitRate(probe.single_bytes_per_second))],
    ["Best", "number", ifRan((probe) => [bitRate(probe.bytes_per_second), note(`${probe.streams} × TCP`)])],
    ["Round trip", "number", ifRan((probe) => duration(probe.rtt_ms / 1000))],
    ["Loss", "number", ifRan((probe) => percent(probe.lost))],
    ["When", "number", (probe) => ago(probe.time)],
  ]);
  drawTable("workers", status.workers.toSorted((a, b) => workerIsWell(a) - workerIsWell(b)), "", [
    ["Worker", "", (worker) => [worker.name, lastError(worker, ago)]],
    ["State", "", (worker) => badge(workerState(worker))],
    ["Pid", "number", (worker) => `${worker.pid || "–"}`],
    ["Restarts", "number", (worker) => count(worker.restarts)],
    ["Backlog", "number", (worker) => count(worker.backlog)],
    ["Failures", "number", (worker) => count(worker.failures)],
    ["Gaps", "number", (worker) => count(worker.gaps)],
  ]);
}

const charts = [
  new Chart("Rate", [["inserted", "queued"], ["sent", "sent"], ["received", "received"]],
    (most) => roundTop(Math.max(most, 1000)), rate),
  new Chart("Lag", [["lag_in", "behind upstreams"], ["lag_out", "readers behind us"]],
    (most) => roundTop(Math.max(most, 1), [86400, HOUR, 60].find((unit) => most > 2 * unit)), duration),
  new Chart("Queue fill", [["fill", "used"], ["held", "held"]], () => 1, percent),
];
let points = [], chosenSpan = null, answeredAt = null;

// Until the reader chooses, the shortest span that shows all that there is.
function drawCharts() {
  const buttons = [...byId("spans").children];
  const known = points.length ? points.at(-1).time - points[0].time : 0;
  const span = chosenSpan ?? buttons.map((button) => Number(button.value)).find((each) => each >= known) ?? HOUR;
  for (const button of buttons) button.setAttribute("aria-pressed", Number(button.value) === span);
  for (const chart of charts) chart.set(points, span);
}

function extendHistory(history) {
  const named = (row) => Object.fromEntries(history.columns.map((column, at) => [column, row[at]]));
  points.push(...history.points.map(named));
  points = points.filter((point) => point.time >= points.at(-1).time - HOUR);
}

async function load(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

function draw([status, history]) {
  const ago = (time) => `${duration(Math.max(Math.round((Date.parse(status.time) - Date.parse(time)) / 1000), 0))} ago`;
  answeredAt = Date.now();
  document.body.classList.remove("stale");
  drawVerdict(status);
  drawCustody(status);
  drawFlow(status, ago);
  drawTables(status, ago);
  extendHistory(history);
  drawCharts();
}

function drawSilence() {
  document.body.classList.add("stale");
  document.title = `No answer · ${byId("name").textContent} · pqrelay`;
  const age = answeredAt && `, so the figures below are ${duration(Math.round((Date.now() - answeredAt) / 1000))} old`;
  update(byId("verdict"), notice("bad", "No answer", `The relay does not answer${age ?? ""}`,
    "check that it is running; this page keeps trying"));
}

function refresh() {
  Promise.all([load("status.json"), load(`history.json?after=${points.at(-1)?.time ?? 0}`)])
    .then(draw, drawSilence)
    .finally(() => setTimeout(refresh, REFRESH_MS));
}

byId("charts").append(...charts.map((chart) => chart.figure));
byId("spans").addEventListener("click", (event) => {
  chosenSpan = Number(event.target.value) || chosenSpan;
  drawCharts();
});
refresh();
