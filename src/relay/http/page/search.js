// The search box: asks find.json, and shows a row for each id, with its versions and archives.
import { amount, badge, element, fillTable, note, size, update } from "./show.js";

const TYPING_MS = 250, REFRESH_MS = 5000, PATIENCE_MS = 10000;
const TONES = {
  ok: "good", safe: "good", replaced: "idle", unknown: "idle",
  waiting: "warn", queued: "warn", sent: "warn", conflict: "warn",
};

const section = document.getElementById("search"), box = section.querySelector("input");
const stateOf = (state) => badge(state === "ok" ? "filed" : state, TONES[state] ?? "bad");
const when = (time) => time && `${time.slice(0, 10)} ${time.slice(11, 19)} UTC`;

function byId({ watched, files }) {
  const ids = new Map();
  const entry = (id) => ids.get(id) ?? ids.set(id, { id, watched: [], files: [] }).get(id);
  for (const each of watched) entry(each.id).watched.push(each);
  for (const each of files) entry(each.id).files.push(each);
  return [...ids.values()];
}

const copy = (state, ...words) => element("div", "copy", stateOf(state), element("div", "", ...words));

const sourceCopy = (file) => copy(file.state, file.reason, ...file.archives.map((archive) =>
  note(`filed at ${archive.name}, ${when(archive.filed)}`)));

const archiveCopy = (file) => copy(file.state, file.path,
  note([size(file.size), file.origin && `from ${file.origin}`, `version ${file.version}`, `filed ${when(file.filed)}`]
    .filter((part) => part).join(" · ")));

function verdictOf(answer, count) {
  const found = count ? amount(count, "name") : "Nothing";
  const cut = {
    results: "There are more: type more of the name.",
    time: "The search gave up before it had seen every file. Type the name from its start, or use pqrelay find.",
  }[answer.limit];
  return [`${found} found${answer.complete ? "" : " so far"}.`, cut, ...answer.errors].filter((part) => part).join(" ");
}

function draw(verdict, rows = []) {
  update(section.querySelector("p"), document.createTextNode(verdict));
  section.querySelector("table").hidden = !rows.length;
  fillTable(section.querySelector("table"), rows, [
    ["Id", "", (row) => row.id],
    ["State, versions and archives", "wide", (row) =>
      [...row.watched.map(sourceCopy), ...row.files.sort((a, b) => b.filed.localeCompare(a.filed)).map(archiveCopy)]],
  ]);
}

let timer, latest = 0;

async function search() {
  const text = box.value.trim(), asked = ++latest;
  if (!text) return draw("");
  const answer = await fetch(`find.json?q=${encodeURIComponent(text)}`, { signal: AbortSignal.timeout(PATIENCE_MS) })
    .then((response) => response.json()).catch(() => ({ error: "The relay does not answer." }));
  if (asked !== latest) return;
  const rows = answer.error ? [] : byId(answer);
  draw(answer.error ?? verdictOf(answer, rows.length), rows);
  searchIn(REFRESH_MS);
}

function searchIn(delay) {
  clearTimeout(timer);
  timer = setTimeout(search, delay);
}

box.addEventListener("input", () => searchIn(TYPING_MS));
search();
