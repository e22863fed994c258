"""Error on the seven cases, beside the peers', and as ε changes."""

import math
from contextlib import ExitStack, contextmanager
from functools import cache

import duckdb

from benchmarks.suite.bench import ROOT, say, scratch
from benchmarks.suite.cases import CASES, Trial
from benchmarks.suite.ours import case_policy, unshared, without_declared_limit
from benchmarks.suite.rivals import PeerRefused, sql_peers
from benchmarks.suite.scoring import best, scores
from benchmarks.suite.tables import figure, table
from tests.support.gateway import serving

LAPLACE, GAUSSIAN, FOUND = "Laplace", "Gaussian", ", limit found"
EPSILONS = (0.1, 0.3, 1.0, 3.0, 10.0)


class Ours:
    """The service in this process, with a new analyst for each answer."""

    name = "gateway"

    def __init__(self, bench, stack):
        def start(rule):
            config = case_policy(stack.enter_context(scratch()), bench.case_database(bench.scale), rule)
            return stack.enter_context(serving(config))

        self._under = cache(start)

    def settings(self, case, queries):
        if case.per_customer:
            return [LAPLACE, LAPLACE + FOUND] * (queries == 1) + [GAUSSIAN, GAUSSIAN + FOUND]
        return [LAPLACE if queries == 1 else GAUSSIAN]

    def answers(self, trial, runs):
        gateway = self._under("basic" if trial.setting.startswith(LAPLACE) else "gaussian")
        sql = without_declared_limit(trial.case.sql) if trial.setting.endswith(FOUND) else trial.case.sql
        return [
            gateway.analyst(unshared(trial.epsilon), queries=trial.queries).rows(sql) for _ in range(runs)
        ]


@contextmanager
def contest(bench):
    """The systems, ours first, and a function that scores one of them on a trial."""
    with ExitStack() as stack:
        engine = stack.enter_context(duckdb.connect(bench.case_database(bench.scale), True))
        truth = cache(lambda case: engine.execute(case.sql).fetchall())

        def score(system, trial, runs):
            found = scores(trial.case, truth(trial.case), system.answers(trial, bench.runs(runs)))
            errors = ", ".join(figure(each.error) for each in found)
            what = f"{trial.case.name}, ε = {trial.epsilon:g} over {trial.queries}"
            say(f"{what}: {system.name} ({trial.setting}) {errors}")
            return found

        yield [Ours(bench, stack), *stack.enter_context(sql_peers(bench))], score


def whole_budget(bench):
    """Error with the whole budget on one query"""
    return _compared(bench, 1)


def spread_budget(bench):
    """Error with the budget spread over 100 queries"""
    return _compared(bench, 100)


def _compared(bench, queries):
    rows = []
    with contest(bench) as (systems, score):
        for case in (CASES[name] for name in bench.cases):
            chosen = [_best_setting(system, case, queries, score) for system in systems]
            setting = chosen[0][0]
            for column, value in enumerate(case.values):
                ours, *peers = (one and one[1][column] for one in chosen)
                cells = [_cell(one) for one in (ours, *peers)]
                rows.append([case.title, value, setting, *cells, _ratio(ours, [it for it in peers if it])])
    header = ["case", "value", "our setting", *(system.name for system in systems), "ours ÷ best"]
    return (
        f"{table(header, rows)}\n\n"
        f"Root mean square error at scale factor {bench.scale:g} within (1, 1e-6); ± is a standard error. "
        "A withheld group counts as zero, and an average's error is weighted by its group's size. "
        "Laplace noise is charged under `basic`, and Gaussian noise under `gaussian`."
    )


def _best_setting(system, case, queries, score):
    try:
        settings = system.settings(case, queries)
        return best({one: score(system, Trial(case, one, 1.0, queries), case.runs) for one in settings})
    except PeerRefused as refusal:
        say(f"{case.name}: {system.name} refused: {refusal}")
        return None


def _cell(score):
    if score is None:
        return "refused"
    return figure(score.error) + ("" if score.released == 1 else f" ({score.released:.1%} of keys)")


def _ratio(ours, peers):
    if not peers:
        return ""
    rival = min(peers, key=lambda score: score.error)
    ratio = ours.error / rival.error if rival.error else math.inf if ours.error else 1.0
    doubt = math.hypot(ours.uncertainty, rival.uncertainty)
    return f"{figure(ratio)} ±{doubt:.0%}"


def against_epsilon(bench):
    """Error against ε"""
    case, curves = CASES["customer"], {}
    with contest(bench) as (systems, score):
        for system in systems:
            for setting in system.settings(case, 100):
                trials = (Trial(case, setting, epsilon, 100) for epsilon in EPSILONS)
                curves[f"{system.name} ({setting})"] = [score(system, trial, 10) for trial in trials]
    is_full = bench.peers and not bench.quick
    path = ROOT / "docs" / "images" / "error.png" if is_full else bench.cache / "error.png"
    _draw(case, curves, path)
    say(f"drew {path}")
    rows = [[name, *(figure(point[0].error) for point in curve)] for name, curve in curves.items()]
    return (
        "![Error against ε for each system](images/error.png)\n\n"
        f"{table(['error of the count', *(f'ε = {epsilon:g}' for epsilon in EPSILONS)], rows)}\n\n"
        "The grouped, per-customer case as one of 100 queries that share (ε, 1e-6)."
    )


def _draw(case, curves, path):
    from matplotlib.figure import Figure

    drawing = Figure(figsize=(10, 4), layout="constrained")
    panels = drawing.subplots(1, len(case.values))
    for column, (panel, value) in enumerate(zip(panels, case.values, strict=True)):
        for (name, curve), marker in zip(curves.items(), "os^vD", strict=False):
            style = "-" if name.startswith(Ours.name) else "--"
            panel.loglog(EPSILONS, [point[column].error for point in curve], style, marker=marker, label=name)
        panel.set(title=value, xlabel="ε of all 100 queries")
        panel.set_xticks(EPSILONS, [f"{epsilon:g}" for epsilon in EPSILONS])
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("root mean square error")
    drawing.suptitle("TPC-H orders by priority, protecting the customer")
    drawing.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    path.parent.mkdir(exist_ok=True)
    drawing.savefig(path, dpi=110)
