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

export function meter(label, spent, pending = 0) {
  const percent = Math.min(100, 100 * spent);
  const bar = (share, kind) => el("div", { class: kind, style: { width: share > 0 ? `max(3px, ${share}%)` : "0" } });
  const attributes = { role: "meter", "aria-label": label, "aria-valuemin": 0, "aria-valuemax": 100 };
  return el(
    "div",
    { class: spent >= 0.8 ? "meter low" : "meter", ...attributes, "aria-valuenow": +percent.toFixed(2) },
    bar(percent),
    pending > 0 && bar(Math.min(100 * pending, 100 - percent), "pending"),
  );
}
