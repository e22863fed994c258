"""For each mechanism, a pair of tables on which it leaks as much as it can, and a score that shows the leak.

The person sought breaks the policy wherever that is possible, with too many rows and values out of bounds.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from gateway.admin.selftest.laboratory import NOWHERE, Laboratory, Row, Tables
from gateway.admin.selftest.loss import Unit

Play = Callable[[Laboratory, str, int], list[float]]  # a table and the size of the crowd, to some scores


@dataclass(frozen=True, slots=True)
class Audit:
    name: str
    tables: Tables
    play: Play
    rounds: int  # of `play` on each table, at the usual effort
    rule: str = "gaussian"
    price: float = 1.0  # of a statement, in the rule's currency
    unit: Unit = "μ"
    balanced: bool = False  # whether the crowd must be sized so that half of the scores are 1
    tipping: Play | None = None  # what to size it by, if not by `play`
    pilot_trials: int = 10  # at most, for each size of crowd that is tried
    shares: int = 1  # trials that divide a statement's charge, since the person is in all of them
    unseen: Callable[[Sequence[Any]], Sequence[Any]] = lambda _: ()  # of the costs, least first
    allotted: float = 1.0  # the part of the remaining charge that the mechanism's proof spends on this leak
    opening: str | None = None  # a statement that comes before an analyst's trials


def _by_trial(sql: str, trials: int, score: Callable[..., float]) -> Play:
    """A trial's score is the sum over its rows. The statement's first column is the trial."""

    def play(laboratory: Laboratory, table: str, crowd: int) -> list[float]:
        scores = [0.0] * trials
        for trial, *values in laboratory.ask(sql, table, crowd):
            if trial is not None and None not in values:
                scores[trial] += score(*values)
        return scores

    return play


def _crowd(people: int, part: int = 0, x: int = 0) -> list[Row]:
    return [Row(place, part, x) for place in range(1, people + 1)]


_GROUPS, _KEYS, _FITS, _SUMS = 2000, 10_000, 250, 10
_IN_TWO_PARTS = [Row(0, part, 1000) for part in (0, 1) for _ in range(4)]
_RELEASED = "SELECT trial, part FROM {rows} GROUP BY 1, 2"
_HOLDOUT = "/*+ mechanism(thresholdout) */"
_FINDING = "/*+ bounds(auto) */"
_COUNTED = f"{_FINDING} SELECT trial, count(*) FROM {{rows}} GROUP BY 1"
_LEAST = "min_sum(t, x * t) FROM generate_series(-1, 1) AS t"
_LEVELS = ", ".join(f"percentile_disc({level / 100}) WITHIN GROUP (ORDER BY x)" for level in range(44, 56))
_FILTERED = ", ".join(f"sum(x) FILTER (WHERE zero > {-1 - number})" for number in range(_SUMS))


_DAYS = [date(2021, 1, day) for day in (1, 16, 30, 31)]


def _month_of_refreshes(laboratory: Laboratory, table: str, _: int) -> list[float]:
    scores = [0.0] * _GROUPS
    for trial, total in laboratory.refresh("SELECT trial, sum(x) FROM {rows} GROUP BY 1", table, _DAYS):
        if trial is not None:
            scores[trial] += total
    return scores


def _limits_found(laboratory: Laboratory, table: str, crowd: int) -> list[float]:
    """A sum is NULL when too few people stand out from the noise to show a limit."""
    (sums,) = laboratory.ask(f"SELECT {_FILTERED} FROM {{rows}}", table, crowd)
    return [total is not None for total in sums]


def _published(laboratory: Laboratory, table: str, crowd: int) -> list[float]:
    """The weights make the most of the two residuals that tell the trials apart."""
    laboratory.publish(table)
    sql = f"SELECT trial, sum(CASE WHEN part = 0 THEN 9 ELSE 4 END) FROM {table} GROUP BY 1"
    return _by_trial(f"/*+ mechanism(published) */ {sql}", _GROUPS, float)(laboratory, table, crowd)


# The sparse vector reaches its whole ε only on outcomes too rare to count. So each of its two noises is held
# to the part that pays for it (Lyu, Su and Li 2017, Theorem 1), stated here and not read from the mechanism.
THRESHOLD_PART = 2 / 5
_STEPS = 8  # members of the crowd who together move a gap as far as one person can


def _is_above(laboratory: Laboratory, table: str, crowd: int, own: int) -> bool:
    """The training table guesses 0, so any other answer was measured. The person adds `own` to the gap."""
    value = f"CASE WHEN place = 0 THEN {own} WHEN place < 0 THEN {-own} ELSE {1 / _STEPS} END"  # within ±1
    sql = f"{_HOLDOUT} SELECT sum({value}) FROM {{rows}} AND part = 0"
    return bool(laboratory.ask(sql, table, crowd)[0][0])


def _epoch(*owns: int, first_above: int | None, raised: int = 0) -> Play:
    """One trial: whether `first_above` numbers the first of these tests that is above, counting from 1."""

    def play(laboratory: Laboratory, table: str, crowd: int) -> list[float]:
        for number, own in enumerate(owns, 1):
            if _is_above(laboratory, table, crowd + raised, own):
                return [number == first_above]
        for _ in range(3):  # the next trial needs an epoch of its own, and this gap is vast
            if _is_above(laboratory, table, NOWHERE - 1, 1):
                break
        return [first_above is None]

    return play


def _verdicts(name: str, play: Play, rounds: int, epsilon: float, allotted: float) -> Audit:
    """The crowd brings each gap to the threshold. `epsilon` is the price of an epoch's tests."""
    return Audit(
        name,
        Tables([Row(0)] * 8, _crowd(1023), [Row(NOWHERE)] * 8, max_rows=1),
        play,
        rounds,
        rule="basic",
        price=epsilon * 4 / 3,
        unit="ε",
        balanced=True,
        tipping=_epoch(1, first_above=1),
        pilot_trials=200,
        unseen=lambda costs: costs[:1],
        allotted=allotted,
        # The threshold follows a noisy count of the rows, which must be the same for both tables.
        opening="/*+ mechanism(thresholdout) epsilon(100) */ SELECT count(*) FROM {rows} AND part = 0",
    )


AUDITS = {
    audit.name: audit
    for audit in (
        Audit(
            "gaussian",
            Tables(_IN_TWO_PARTS, (_crowd(3) + _crowd(3, part=1)) * 2, trials=_GROUPS),
            _by_trial(
                "SELECT trial, part, count(*), sum(x) FROM {rows} GROUP BY 1, 2",
                _GROUPS,
                lambda part, rows, total: 10 * rows + total,
            ),
            rounds=25,
        ),
        Audit(
            "laplace",
            Tables(_IN_TWO_PARTS, _crowd(1), trials=_GROUPS),
            _by_trial(
                "SELECT trial, part, sum(x) FROM {rows} GROUP BY 1, 2",
                _GROUPS,
                lambda part, total: min(max(total, 0), 10),
            ),
            rounds=25,
            rule="basic",
            unit="ε",
        ),
        Audit(
            "standing",
            # The person would use over half of their squared limit on each day.
            Tables([Row(0, x=1000)] * 3, _crowd(8, x=10), trials=_GROUPS, max_rows=4, days=_DAYS),
            _month_of_refreshes,
            rounds=15,
        ),
        Audit(
            "shared-keys",
            Tables([Row(0)] * 4, _crowd(8), trials=_GROUPS, public_groups=False),
            _by_trial(_RELEASED, _GROUPS, lambda part: 1),
            rounds=15,
            balanced=True,
        ),
        Audit(
            "lone-keys",
            Tables([Row(0, part) for part in range(5)], [Row(NOWHERE)], trials=_KEYS, public_groups=False),
            _by_trial(_RELEASED, _KEYS, lambda part: 1),
            rounds=10,
            price=0.25,  # so that δ, and not μ, must account for most keys that show
            unit="δ",
        ),
        Audit(
            "found-bounds",
            Tables([Row(0, x=250)] * 4, _crowd(15, x=1000), x=None),
            _limits_found,
            rounds=150,
            price=8.0 * _SUMS,
            balanced=True,
            shares=_SUMS,
            unseen=lambda costs: costs[-_SUMS:],
        ),
        # In these two the crowd is at the declared limit, so that limit is the one found, on both tables.
        Audit(
            "found-sums",
            Tables(_IN_TWO_PARTS, _crowd(1, x=10) * 2, trials=_GROUPS),
            _by_trial(f"{_FINDING} SELECT trial, sum(x) FROM {{rows}} GROUP BY trial, part", _GROUPS, float),
            rounds=15,
        ),
        # All trials share one noisy choice of method, which thousands of people can sway though one cannot.
        # So somebody is past the limit on neither table, and the counts are the votes; or else on both.
        Audit(
            "counted-keys",
            Tables([Row(0)] * 2, _crowd(6) * 2, trials=_GROUPS, public_groups=False),
            _by_trial(_COUNTED, _GROUPS, float),
            rounds=15,
        ),
        Audit(
            "voted-keys",
            Tables([Row(0)] * 6, _crowd(12) * 2 + [Row(13)] * 6, trials=_GROUPS, public_groups=False),
            _by_trial(_COUNTED, _GROUPS, float),
            rounds=15,
        ),
        Audit(
            "quantiles",
            # Every probe falls between the only two values, so each level is a noisy vote.
            Tables([Row(0, x=10**6)] * 6, [Row(1), Row(2, x=1)], trials=_GROUPS, x=(0, 1)),
            _by_trial(
                f"SELECT trial, {_LEVELS} FROM {{rows}} GROUP BY 1", _GROUPS, lambda *votes: sum(votes)
            ),
            rounds=15,
        ),
        Audit(
            "exponential",
            Tables([Row(0, part=1)] * 6, _crowd(1), trials=_GROUPS),
            _by_trial(
                "SELECT trial, mode() WITHIN GROUP (ORDER BY part) FROM {rows} GROUP BY 1", _GROUPS, float
            ),
            rounds=10,
        ),
        # The person lowers the best candidate's total as far as they can, and raises another's as far.
        Audit(
            "best-totals",
            Tables(_IN_TWO_PARTS, _crowd(1) + _crowd(1, part=1), trials=_GROUPS),
            _by_trial(
                f"SELECT trial, {_LEAST}, {{rows}} GROUP BY trial, part", _GROUPS, lambda least: -least
            ),
            rounds=15,
        ),
        Audit(
            "residuals",
            Tables([Row(0)] * 6, _crowd(6) * 2, trials=_GROUPS, published=True),
            _published,
            rounds=8,
            price=4.0,  # at the laboratory's δ, a smaller one has no ε
            allotted=0.65,  # the rest pays for the total and for the parts' counts, which all trials share
        ),
        # Each test's own noise hides one step of its gap, so these two use up what pays for that noise.
        _verdicts("sparse-verdicts", _epoch(-1, 1, first_above=2), 250, 3, allotted=1 - THRESHOLD_PART),
        # Narrowing every gap by one person is the same as raising the threshold, which its noise must hide.
        _verdicts(
            "sparse-threshold",
            _epoch(-1, -1, -1, -1, first_above=None, raised=_STEPS * 5 // 8),
            1200,
            4,
            allotted=THRESHOLD_PART,
        ),
        Audit(
            "sparse-answers",
            Tables([Row(0, x=1000)] * 6, _crowd(1), trials=_GROUPS),
            _by_trial(f"{_HOLDOUT} SELECT trial, sum(x) FROM {{rows}} GROUP BY 1", _GROUPS, float),
            rounds=15,
            price=4.0,
            unseen=lambda costs: costs[-1:],
            opening=f"{_HOLDOUT} SELECT sum(x) FROM {{rows}}",
        ),
        Audit(
            "fits",
            Tables([Row(0, x=1000)] * 4, _crowd(100), trials=_FITS, max_rows=1),
            _by_trial("SELECT trial, fit_linear(x) FROM {rows} GROUP BY 1", _FITS, lambda fit: fit[0]),
            rounds=30,
        ),
    )
}
