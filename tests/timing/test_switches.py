"""One person's rows must not decide how much work is done on everybody else's."""

from fractions import Fraction

import pytest

from accountant import Gaussian
from adapters import build
from adapters.base import Control
from adapters.limits import MAX_TEXT_BYTES
from adapters.tree import Call, Literal, SetOperation
from adapters.types import BIGINT, DOUBLE, INTEGER, INTERVAL, TEXT, WIDE_INTEGER, decimal
from adapters.walk import walk
from gateway.barrier import selection
from gateway.barrier.noise import GaussianNoise
from gateway.barrier.partitions import Ballot
from gateway.barrier.timing import clock
from gateway.barrier.timing.arrangement import _widened
from gateway.barrier.timing.delay import Delay
from gateway.barrier.timing.trees import Trees
from gateway.barrier.timing.weights import weight
from gateway.errors import Cancelled
from gateway.util.waiting import wait_for


@pytest.mark.parametrize("operator", ["INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"])
def test_the_second_side_of_a_set_operation_is_never_empty(clinic, waits, monkeypatch, operator):
    trees, to_run = [], Trees.to_run
    monkeypatch.setattr(Trees, "to_run", lambda *given: (trees.append(to_run(*given)), trees[-1])[1])
    nulls, analyst = "SELECT person_id, nullif(age, age) FROM people", clinic.exact()
    count = analyst.value(f"SELECT count(*) FROM ({nulls} {operator} {nulls} WHERE age < -5) t")
    (node,) = (it for it in walk(trees[-1]) if isinstance(it, SetOperation) and it.operator != "union")
    assert clinic.service._barrier._adapter.run(node.inputs[1], Control())
    assert count == (analyst.value("SELECT count(*) FROM people") if "EXCEPT" in operator else 0)


def test_a_null_key_that_does_not_pass_changes_no_sorting(monkeypatch):
    monkeypatch.setattr(selection, "sort_order", lambda _: pytest.fail("the slow sort was used"))
    noise, votes = GaussianNoise(Gaussian(Fraction(10**12))), [(2, 50), (None, 1), (1, 70), (3, 1)]
    passed = selection.passing(votes, Ballot(1, 1, 1, 2), noise, Fraction(1, 10**9))
    assert (list(passed.keys), passed.votes) == ([(1,), (2,)], [70, 50])


def test_a_replacement_from_a_column_lengthens_a_text_by_all_its_bytes():
    text, new = build.new_column(TEXT), build.new_column(TEXT)
    call = Call(TEXT, "replace", (text, build.text("a"), new))
    assert weight(call, {text: 100, new: 16}.get, None).size == 1600


def test_a_cancel_that_is_seen_only_after_the_delay_stores_nothing(clinic, waits, monkeypatch):
    def late(changed, ready, control):
        wait_for(changed, ready, Control())
        control.cancel()

    monkeypatch.setattr(clock, "wait_for", late)
    analyst, sql = clinic.analyst(), "SELECT count(*) FROM visits WHERE visit_id <> -77"
    with pytest.raises(Cancelled):
        analyst.ask(sql)
    assert not analyst.ask(f"EXPLAIN {sql}").quote.stored


@pytest.mark.integration
def test_sampling_error_is_foreseen_and_answered(clinic, waits):
    assert 0 < clinic.analyst(3).value("SELECT avg(age) FROM people", sampling="on") < 100


@pytest.mark.integration
@pytest.mark.parametrize(
    "asked",
    [
        "weighted_avg(age, hours) FROM people",
        "percentile_cont(0.9) WITHIN GROUP (ORDER BY cost * visit_id), median(cost * visit_id) FROM visits",
        "argmin_sum(t, (age > t)::int) FROM people, generate_series(1, 500) t",
        "min_sum(t, (age > t)::int) FROM people, generate_series(1, 500) t",
    ],
)
def test_the_forecast_is_near_the_bound_of_what_runs(clinic, waits, monkeypatch, asked):
    analyst, bounds, run = clinic.analyst(3), [], clock.Clock.run
    monkeypatch.setattr(Delay, "usual", 1)
    monkeypatch.setattr(
        clock.Clock, "run", lambda it, *given: (run(it, *given), bounds.append(it._run.added.work.seconds))[0]
    )
    foreseen = analyst.ask(f"EXPLAIN SELECT {asked}").quote.delay
    analyst.ask(f"SELECT {asked}")
    assert 0.5 < foreseen / bounds[-1] < 2


def test_operands_that_one_row_can_make_the_engine_compute_are_counted_once():
    def rare(expr):
        return weight(expr, lambda _: 16, None).rare

    a, b, c = (build.holds("lt", build.new_column(BIGINT), build.integer(1)) for _ in range(3))
    each, both = weight(a, lambda _: 16, None).batch, build.holds("or", b, c)
    assert rare(both) == each
    assert rare(build.holds("and", a, both)) == weight(both, lambda _: 16, None).batch
    assert rare(build.holds("coalesce", both, a)) == 2 * each


@pytest.mark.parametrize("op", ["cast", "mul", "div", "mod", "round", "floor"])
def test_wide_decimals_weigh_as_much_as_a_long_division(op):
    wide = build.new_column(decimal(38, 25))
    call = Call(DOUBLE, op, (wide,)) if op == "cast" else build.apply(op, wide, wide)
    assert weight(call, lambda _: 16, None).row > 500


@pytest.mark.parametrize("op", ["add", "sub", "mul", "div"])
def test_integer_arithmetic_weighs_as_much_as_the_cast_that_fails_when_it_overflows(op):
    def row(expr):
        return weight(expr, lambda _: 16, None).row

    narrowed = build.cast(build.new_column(WIDE_INTEGER), BIGINT)
    assert row(Call(BIGINT, op, (build.new_column(BIGINT), build.integer(-1)))) > row(narrowed)
    assert row(Call(BIGINT, op, (build.integer(5), build.integer(2)))) < row(narrowed)


@pytest.mark.parametrize("op", ["div", "mod"])
@pytest.mark.parametrize("type", [INTEGER, BIGINT, WIDE_INTEGER])
@pytest.mark.parametrize("divisor", [3, -1, None])
def test_whatever_divides_in_128_bits_weighs_as_much_as_a_long_division(op, type, divisor):
    call = Call(
        type,
        op,
        (build.new_column(type), build.integer(divisor, type) if divisor else build.new_column(type)),
    )
    is_long = any(
        isinstance(it, Call) and it.op == op and it.type == WIDE_INTEGER for it in walk(_widened(call))
    )
    assert is_long == (weight(call, lambda _: 16, None).row > 500)
    assert is_long == (type == WIDE_INTEGER or (op == "div" and type == BIGINT and divisor != 3))


def on_text(op, *literals, type=TEXT):
    call = Call(type, op, (build.new_column(TEXT), *(Literal(TEXT, it) for it in literals)))
    return weight(call, lambda _: 100, None)


@pytest.mark.parametrize(
    ("op", "pattern", "option"),
    [
        ("like", "%a{_}z%", "\\"),
        ("ilike", "%a{_}z%", "\\"),
        ("similar", "%a{_}z%", "\\"),
        ("regex", "a{dots}z", ""),
        ("regex", "a(a|b){{{n}}}z", ""),
        ("regex_replace", "a[ab]{{{n}}}z", "x"),
    ],
)
def test_a_pattern_with_too_many_states_to_cache_weighs_a_new_state_for_each_byte(op, pattern, option):
    few, many = (on_text(op, pattern.format(_="_" * n, dots="." * n, n=n), option).row for n in (3, 20))
    assert few < 50_000 and many > 150_000


def test_a_choice_of_many_branches_weighs_as_the_classes_that_it_spells_out():
    assert on_text("regex", "a(aaa|aab|aba|abb|baa|bab|bba|bbb){3}c", "").row > 200_000
    assert on_text("regex", "aaa|aab|aba|abb|baa|bab|bba|bbb", "").row < 50_000


def test_a_text_that_is_built_and_then_dropped_counts_in_full():
    long = on_text("regex_replace", "a", "𝄞" * 100, "g")
    assert long.held > 100 * 400 and long.size == MAX_TEXT_BYTES


def test_long_divisions_that_the_types_do_not_show_weigh_as_much():
    cut = build.apply("trunc", build.new_column(decimal(18, 4)), build.integer(-1))
    assert weight(cut, lambda _: 16, None).row > 500
    assert on_text("cast", type=decimal(20, 2)).row > 30_000 > on_text("cast", type=decimal(18, 2)).row


@pytest.mark.parametrize("op", ["eq", "lt", "in", "least", "nullif"])
def test_comparing_intervals_weighs_as_much_as_normalising_them(op):
    assert weight(Call(INTERVAL, op, (build.new_column(INTERVAL),) * 2), lambda _: 16, None).row > 150
