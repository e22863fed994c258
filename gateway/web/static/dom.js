// Building the page. Text only ever becomes text nodes, and the page's policy forbids parsing any as HTML.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === null || value === false) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") for (const pair of Object.entries(value)) node.style.setProperty(...pair);
    else node.setAttribute(name, value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  const fragment = new DocumentFragment();
  for (const child of present(children)) fragment.append(child);
  node.replaceChildren(fragment);
  return node;
}

export const el = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const badge = (text, tone = "") => el("span", { class: `badge ${tone}` }, text);

export const note = (tone, title, ...lines) =>
  el("div", { class: `note ${tone}` }, el("strong", {}, title), present(lines).map((line) => el("p", {}, line)));

export const announce = (text) => fill(byId("announcer"), text);

/** A bar filled to `share`, of which the last `pending` is about to go. */
export function meter(label, share, { low = share >= 0.8, pending = 0 } = {}) {
  const percent = Math.max(0, Math.min(100, 100 * share));
  const going = Math.min(percent, 100 * pending);
  const bar = (width, kind) => width > 1e-7 && el("div", { class: kind, style: { width: `max(4px, ${width}%)` } });
  const range = { "aria-valuemin": 0, "aria-valuemax": 100, "aria-valuenow": +percent.toFixed(2) };
  return el(
    "div",
    { class: low ? "meter low" : "meter", role: "meter", "aria-label": label, ...range },
    bar(percent - going),
    bar(going, "pending"),
  );
}
