// A statement of the log, in an analyst's history or on the owner's page.

import { badge, el } from "./dom.js";
import { moment, percent, sentence, visible } from "./format.js";
import { coloured } from "./sql.js";

const TONES = { answered: "good", replayed: "good", refused: "warn", denied: "bad", failed: "bad", timed_out: "bad" };

export function entry({ time, who, outcome, sql, share, lines }, action) {
  return el(
    "li",
    { class: "entry" },
    el("div", {}, who && el("strong", {}, who), el("time", { class: "muted small", datetime: time }, moment(time))),
    el(
      "div",
      {},
      sql && el("pre", {}, coloured(visible(sql))),
      lines.filter(Boolean).map((line) => el("p", { class: sql && "muted small" }, sentence(line))),
    ),
    el(
      "div",
      {},
      el("span", {}, share > 0 && `${percent(share)} `, badge(outcome.replace("_", " "), TONES[outcome])),
      action,
    ),
  );
}
