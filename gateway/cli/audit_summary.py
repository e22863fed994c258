"""The audit's summary, for a terminal and as CSV."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence

from accountant.space import in_words
from gateway.admin.audit.figures import Figures, Line, brief, flat, lines, months, number, percent
from gateway.admin.audit.guarantees import chance
from gateway.cli.output import plain, print_csv, print_table, tell

_TEXT_WIDTH = 90
_MONTHS = 6
_STABILITY = {
    "max_kl_epsilon": "max-KL epsilon",
    "max_kl_delta": "delta",
    "max_kl_bound": "bound",
    "kl": "KL",
    "kl_bound": "bound",
    "tv": "TV",
    "tv_bound": "bound",
    "overfit_95": "overfit (95%)",
}
_LAST_FIELDS = [
    "team",
    "own_share",
    "stored_bytes",
    "period",
    "runs_out_on",
    "quota",
]  # scripts count columns


def print_summary_csv(figures: Figures) -> None:
    last = _LAST_FIELDS + ["share_on_table"] * ("table" in figures)
    fields = [field for field in flat(figures["overall"]) if field not in last] + last
    rows = [[line.scope, line.name, *map(flat(line.figures).get, fields)] for line in lines(figures)]
    rows += [["cap", name, *map(its.get, fields)] for name, its in figures["caps"].items()]
    print_csv(["scope", "name", *fields], rows)
    for text in figures["caveats"] + (figures["table"]["guarantee"]["words"] if "table" in figures else []):
        tell("note", text)


def print_summary(figures: Figures, *, with_stability: bool) -> None:
    found = lines(figures)
    budgets = [line for line in found if line.scope != "member"]
    words = figures.get("table", figures)["guarantee"]["words"] + figures["caveats"]
    print("\n\n".join(textwrap.fill(plain(text), _TEXT_WIDTH) for text in words))
    if "table" in figures:
        _section(
            f"The share of each budget that was spent on {figures['table']['name']}",
            ["budget", "on this table", "in all"],
            (
                [
                    _name(line),
                    percent(share),
                    percent(line.figures["own_share" if line.scope == "member" else "share_spent"]),
                ]
                for line in found
                if (share := line.figures["share_on_table"])
            ),
        )
    else:
        _print_budgets(figures, found, budgets)
    if with_stability:
        _section(
            "The same spending as stability, and how far that lets a share overfit the sample",
            ["budget", *_STABILITY.values()],
            (
                [line.title, *(brief(line.figures["stability"][field]) for field in _STABILITY)]
                for line in budgets
                if line.figures["paid_queries"]
            ),
        )


def _print_budgets(figures: Figures, found: list[Line], budgets: list[Line]) -> None:
    rows = list(map(_budget_row, found))
    rows[1:1] = [
        [f"cap {name}", *_totals(its), percent(its["share_spent"]), *[None] * 4]
        for name, its in figures["caps"].items()
    ]
    headers = ["budget", "epsilon", "delta", "epsilon spent", "share spent", "saved by reuse"]
    headers += ["paid queries", "queries left", "ledger space"]
    renews = figures["guarantee"]["renew"]
    which = f", each by the fuller of its lasting balance and its newest {renews}" * bool(renews)
    _section(f"The budgets{which}", headers, rows)
    for note in figures["notes"]:
        print("\n" + textwrap.fill(note, _TEXT_WIDTH))
    heading, labels, shares = months(figures, _MONTHS)
    _section(heading, ["budget", *labels], ([name, *map(percent, its)] for name, its in shares))
    _section(
        "What each budget alone allows about a whole person, and when it ends at the present pace",
        ["budget", "epsilon", "best guess", "runs out on"],
        (
            [line.title, number(its["epsilon"]), chance(its["best_guess"]), line.figures["runs_out_on"]]
            for line in budgets
            if line.scope != "published" and (its := line.figures["whole_person"])
        ),
    )
    _section(
        f"The epsilon of the same spending under each rule ({figures['rule']} is enforced)",
        ["budget", *figures["overall"]["epsilon_by_rule"]],
        ([line.title, *map(number, line.figures["epsilon_by_rule"].values())] for line in budgets),
    )


def _budget_row(line: Line) -> list[object]:
    its = line.figures
    if line.scope == "member":
        left = None if its["quota"] is None else its["queries_left"]
        return [
            _name(line),
            None,
            None,
            None,
            percent(its["own_share"]),
            None,
            its["paid_queries"],
            left,
            None,
        ]
    if its.get("published_only") and not its["paid_queries"]:
        return [f"{line.title} (publications only)", *[None] * 8]
    shares = percent(its["share_spent"]), percent(its["share_saved"])
    left = None if line.scope == "published" else its["queries_left"]
    return [line.title, *_totals(its), *shares, its["paid_queries"], left, in_words(its["stored_bytes"])]


def _totals(its: Figures) -> list[str]:
    return [number(its[field]) for field in ("epsilon_total", "delta_total", "epsilon_spent")]


def _name(line: Line) -> str:
    quota = line.figures.get("quota")
    return (
        "  " * (line.scope == "member") + line.title + ("" if quota is None else f" (quota {percent(quota)})")
    )


def _section(heading: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if listed := list(rows):
        print(f"\n{plain(heading)}:\n")
        print_table(headers, listed)
