// What the charts share: scales, ticks, legends, and drawing again at each new width.

import { el, fill, svg } from "./dom.js";
import { compact } from "./format.js";

export const MOST_SERIES = 8;
export const colour = (series) => ({ "--series": `var(--s${series % MOST_SERIES})` });

export const scale = (low, high, from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);

/** Round numbers from at most `low` to at least `high`. */
export function ticks(low, high, count) {
  if (!(high - low > 1e-12 * Math.abs(high))) high = low + (Math.abs(low) || 1);
  const rough = (high - low) / Math.max(3, count);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, at) => +((first + at) * step).toPrecision(14));
}

export function tickLabels(values) {
  const short = values.map(compact);
  return new Set(short).size === values.length && short.every((text) => text.length < 9) ? short : values.map(String);
}

/** Level lines with their labels, and the scale that they follow. */
export function levels(low, high, box, label) {
  const values = ticks(low, high, 5);
  const labels = label ? values.map(label) : tickLabels(values);
  const y = scale(values[0], values.at(-1), box.bottom, box.top);
  const left = 12 + 7 * Math.max(...labels.map((text) => text.length));
  const nodes = values.map((value, at) => [
    svg("line", { class: value === 0 ? "zero" : "grid", x1: left, x2: box.right, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, labels[at]),
  ]);
  return { y, left, nodes, low: values[0], high: values.at(-1) };
}

export const legend = (names) =>
  el("ul", { class: "legend" }, names.map((name, at) => el("li", { style: colour(at) }, el("bdi", {}, name))));

/** `draw(width)` gives the picture's height and nodes. */
export function picture(description, draw) {
  const holder = el("div", { style: { contain: "inline-size" } });
  let drawn = 0;
  const redraw = () => {
    const width = holder.clientWidth;
    if (!width || width === drawn) return;
    const { height, nodes } = draw((drawn = width));
    fill(holder, svg("svg", { width, height, role: "img", "aria-label": description }, nodes));
  };
  const observer = new ResizeObserver(() => (holder.isConnected ? requestAnimationFrame(redraw) : observer.disconnect()));
  observer.observe(holder);
  return holder;
}
