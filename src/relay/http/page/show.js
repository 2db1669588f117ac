// Figures in words, and elements. A string is only ever added as a text node.

export function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  if (classes) made.className = classes;
  made.append(...children.filter((child) => child));
  return made;
}

export const note = (text) => text && element("small", "", text);

function scaled(value, base, units) {
  let at = 0;
  for (; value >= 999.5 && at < units.length - 1; at++) value /= base;
  return `${at ? Number(value.toPrecision(3)) : Math.round(value)} ${units[at]}`;
}

export const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
export const rate = (bytes) => scaled(bytes, 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);
export const bitRate = (bytes) => scaled(bytes * 8, 1000, ["bit/s", "kbit/s", "Mbit/s", "Gbit/s"]);
export const count = (value) => Math.round(value).toLocaleString("en-US");
export const amount = (value, noun, shown = count(value)) => `${shown} ${noun}${shown === "1" ? "" : "s"}`;
export const percent = (share) => `${Number((share * 100).toPrecision(share < 0.1 ? 2 : 3))}%`;

export function duration(seconds) {
  if (!seconds) return "0 s";
  const units = [["d", 86400, 2], ["h", 3600, 2], ["min", 60, 2], ["s", 1, 1], ["ms", 0.001, 0]];
  const [name, factor] = units.find(([, each, least]) => seconds >= each * least);
  const value = seconds / factor;
  return `${value < 10 ? Number(value.toPrecision(2)) : Math.round(value)} ${name}`;
}

const tones = { up: "good", standby: "idle", away: "warn", blocked: "bad", down: "bad", failing: "bad" };

export const toneOf = (state) => tones[state] ?? "idle";
export const badge = (state, tone = toneOf(state)) => element("span", `state ${tone}`, state);

// `columns` are [title, classes, cell]; cell(row) gives text, an element or a list of them.
export function fillTable(table, rows, columns, whenEmpty) {
  const cellOf = (row, [title, classes, cell]) => {
    const made = element("td", classes, ...[cell(row)].flat());
    made.dataset.label = title;
    return made;
  };
  const head = element("tr", "", ...columns.map(([title, classes]) => element("th", classes, title)));
  const body = rows.map((row) => element("tr", "", ...columns.map((column) => cellOf(row, column))));
  if (rows.length) update(table, element("thead", "", head), element("tbody", "", ...body));
  else update(table, element("tbody", "", element("tr", "", element("td", "", whenEmpty))));
}

const sameShell = (a, b) => a.nodeType === Node.ELEMENT_NODE && a.cloneNode().isEqualNode(b.cloneNode());

// Replaces only the nodes that differ, so that a selection lasts as long as its text is true.
export function update(parent, ...children) {
  children.forEach((child, at) => {
    const old = parent.childNodes[at];
    if (!old) parent.append(child);
    else if (sameShell(old, child)) update(old, ...child.childNodes);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}
