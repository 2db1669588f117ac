// A line graph of the history, in SVG. Its key gives the newest values, or those under the pointer.
import { duration, element } from "./show.js";

const HEIGHT = 140, TOP = 8, BOTTOM = 20, LEFT = 62;
const BREAK_SECONDS = 10; // a longer silence is drawn as a break in the line
const TONES = ["first", "second", "third"];

function shape(tag, attributes, text) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  if (text) made.textContent = text;
  return made;
}

// The least round number at or above `value` whose half is round too.
export function roundTop(value, unit = 1) {
  const power = unit * 10 ** Math.floor(Math.log10(value / unit));
  return power * [1, 2, 4, 6, 10].find((step) => step * power >= value * 0.999999);
}

function runsOf(points) {
  const runs = [];
  points.forEach((point, at) => {
    if (!at || point.time - points[at - 1].time > BREAK_SECONDS) runs.push([]);
    runs.at(-1).push(point);
  });
  return runs;
}

export class Chart {
  // `series` are [column, label]; top(most) gives the end of the axis; show(value) its words.
  constructor(title, series, top, show) {
    Object.assign(this, { series, top, show, points: [], span: 1, pointer: null });
    this.key = element("small");
    this.moment = element("small");
    this.svg = shape("svg", { role: "img", "aria-label": `${title} over time` });
    const heading = element("div", "heading", element("h3", "", title), this.moment);
    this.figure = element("figure", "", element("figcaption", "", heading, this.key), this.svg);
    this.svg.addEventListener("pointermove", (event) =>
      this.point(event.clientX - this.svg.getBoundingClientRect().left));
    this.svg.addEventListener("pointerleave", () => this.point(null));
    new ResizeObserver(() => this.draw()).observe(this.svg);
  }

  point(x) {
    this.pointer = x;
    this.draw();
  }

  set(points, span) {
    this.span = span;
    this.points = points.filter((point) => point.time >= points.at(-1).time - span);
    this.draw();
  }

  axes(width, top, y) {
    const levels = [0, top / 2, top].flatMap((value) => [
      shape("line", { x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
      shape("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, this.show(value)),
    ]);
    return [
      ...levels,
      shape("text", { x: LEFT, y: HEIGHT - 4 }, `${duration(this.span)} ago`),
      shape("text", { x: width, y: HEIGHT - 4, "text-anchor": "end" }, "now"),
    ];
  }

  traces(x, y) {
    return this.series.flatMap(([column], at) => runsOf(this.points).flatMap((run) => {
      const line = run.map((point) => `${x(point).toFixed(1)},${y(point[column]).toFixed(1)}`).join(" ");
      const area = `${x(run[0])},${y(0)} ${line} ${x(run.at(-1))},${y(0)}`;
      return [
        shape("polygon", { class: `area ${TONES[at]}`, points: area }),
        shape("polyline", { class: `trace ${TONES[at]}`, points: line }),
      ];
    })).reverse();
  }

  draw() {
    const newest = this.points.at(-1), width = this.svg.clientWidth;
    if (!newest) return;
    const most = Math.max(...this.points.flatMap((point) => this.series.map(([column]) => point[column])));
    const top = this.top(most);
    const x = (point) => width - ((newest.time - point.time) / this.span) * (width - LEFT);
    const y = (value) => HEIGHT - BOTTOM - (value / top) * (HEIGHT - BOTTOM - TOP);
    this.svg.replaceChildren(...this.axes(width, top, y), ...this.traces(x, y));

    const chosen = (this.pointer !== null && this.points.find((point) => x(point) >= this.pointer)) || newest;
    if (chosen !== newest)
      this.svg.append(shape("line", { class: "pointer", x1: x(chosen), x2: x(chosen), y1: TOP, y2: y(0) }));
    this.moment.textContent = chosen === newest ? "" : `${duration(newest.time - chosen.time)} ago`;
    this.key.replaceChildren(...this.series.map(([column, label], at) =>
      element("span", `key ${TONES[at]}`, `${label} ${this.show(chosen[column])}`)));
  }
}
