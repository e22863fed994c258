"""What every ledger must do. Each test runs on SQLite and on PostgreSQL."""

import getpass
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

from accountant import (
    Accountant,
    AnalystDisabled,
    Approximate,
    Budget,
    BudgetExhausted,
    ChangeRefused,
    Gaussian,
    KeyConflict,
    LedgerError,
    LedgerMissing,
    PolicyChanged,
    Pure,
    Request,
    UnknownAnalyst,
    key_delta,
)
from accountant.ledger import base
from accountant.log import read_log
from accountant.summary import summarise
from accountant.verify import verify
from tests.support.ledgers import buy, locked, run_sql

QUERY = Request("SELECT 1")
SMALL = [Gaussian("1e-4")]


def spend_on_keys(accountant, analyst, key):
    standing = accountant.standing(analyst)
    noise = standing.budget.gaussian_for(standing.budget.capacity / standing.budget.queries)
    delta = key_delta(standing.budget, standing.cap, [noise])
    accountant.charge(analyst, {key: [Approximate(noise, delta)]}, QUERY)
    return delta


@pytest.mark.parametrize(
    ("rule", "epsilon"), [("gaussian", "1e9"), ("zcdp", 1), ("advanced", "1e-3"), ("basic", 1)]
)
def test_n_queries_fit_a_budget_as_large_as_the_cap_and_stay_spent(location, rule, epsilon):
    budget = Budget(epsilon, "1e-6", rule, queries=7)
    with Accountant.create(location, budget) as accountant:
        assert accountant.created
        accountant.admin.add_analyst("alice", budget)
        left = [buy(accountant, "alice", f"k{n}").standing.queries_left for n in range(7)]
    assert left == [6, 5, 4, 3, 2, 1, 0]
    with Accountant.create(location, Budget(5, "1e-3")) as accountant:
        assert not accountant.created
        with pytest.raises(BudgetExhausted, match=r"costs 14\.29% of your budget, and 0% is left"):
            buy(accountant, "alice", "one more")
        assert buy(accountant, "alice", "k3").share == 0
        assert verify(accountant.book).problem is None


def test_opening_creates_nothing(location, tmp_path):
    for _ in range(2):
        with pytest.raises(LedgerMissing):
            Accountant.open(location)
    assert list(tmp_path.iterdir()) == []


def test_a_statement_pays_for_its_new_keys_only_and_for_all_or_none(accountant):
    first = accountant.charge("alice", {"a": SMALL}, QUERY)
    assert accountant.charge("alice", {"a": SMALL, "b": SMALL}, QUERY).share == first.share
    with pytest.raises(BudgetExhausted):
        accountant.charge("alice", {"c": SMALL, "d": [Pure(10**400)]}, QUERY)
    assert accountant.unpaid("analyst:alice", "abcd") == {"c", "d"}
    assert accountant.standing("alice").share_spent == 2 * first.share


def test_the_first_answer_wins(accountant, location):
    receipt = accountant.charge("alice", {"a": SMALL, "b": SMALL}, QUERY)
    with Accountant.open(location) as other:
        retry = other.charge("alice", {"a": SMALL, "b": SMALL}, QUERY)
        assert other.settle(retry, {"a": b""}) == {"a": b""}
    assert accountant.settle(receipt, {"a": b"late", "b": b"\0\xff"}) == {"a": b"", "b": b"\0\xff"}
    assert accountant.stored("analyst:alice", ["a", "b", "c"]) == {"a": b"", "b": b"\0\xff"}
    assert accountant.stored("analyst:bob", ["a"]) == {}
    with pytest.raises(ValueError, match="does not cover"):
        accountant.settle(receipt, {"c": b"unpaid"})


def test_many_keys_and_large_answers(accountant):
    answers = {f"k{n}": bytes([n % 256]) * (5_000_000 if n == 0 else 10) for n in range(600)}
    receipt = accountant.charge("alice", {key: [Gaussian("1e-6")] for key in answers}, QUERY)
    assert accountant.settle(receipt, answers) == answers == accountant.stored("analyst:alice", answers)
    assert verify(accountant.book).answers == 600


def test_a_key_paid_at_another_cost_is_not_paid(accountant):
    cheap = accountant.charge("alice", {"a": SMALL}, QUERY)
    dear = accountant.charge("alice", {"a": [Gaussian("1e-2")]}, QUERY)
    assert dear.share == 100 * cheap.share
    accountant.settle(dear, {"a": b"precise"})
    with pytest.raises(KeyConflict):
        accountant.settle(cheap, {"a": b"rough"})
    with pytest.raises(KeyConflict):
        accountant.charge("alice", {"a": SMALL}, QUERY)


def test_a_receipt_is_worth_nothing_in_another_ledger(accountant, tmp_path):
    with Accountant.create(tmp_path / "other.db", Budget(8, "1e-5")) as other:
        other.admin.add_analyst("alice", Budget(1, "1e-6"))
        with pytest.raises(LedgerError, match="does not hold the charge"):
            accountant.settle(other.charge("alice", {"a": SMALL}, QUERY), {"a": b"1"})


def test_delta_has_its_own_limit(accountant):
    accountant.charge("alice", {"a": [Approximate(SMALL[0], "1e-7")]}, QUERY)
    with pytest.raises(BudgetExhausted, match="needs δ = 1e-12 to release keys"):
        accountant.charge("alice", {"b": [Approximate(SMALL[0], "1e-12")]}, QUERY)


def test_a_denial_by_the_cap_tells_nothing_of_others(accountant):
    accountant.admin.add_analyst("bob", Budget(8, "1e-5", queries=2000))
    messages = set()
    for key, queries in (("most", 1999), ("the rest", 1)):
        buy(accountant, "bob", key, queries=queries)
        with pytest.raises(BudgetExhausted) as denial:
            buy(accountant, "alice", "a")
        assert denial.value.by_cap
        messages.add(str(denial.value))
        assert accountant.standing("alice").queries_left == 10
    assert messages == {
        "the overall privacy budget, which all analysts share, is exhausted:"
        " this query costs 10% of your budget, and 100% is left"
    }


def test_a_team_shares_its_budget_and_answers_but_not_its_history(accountant):
    accountant.admin.add_analyst("bob", Budget(1, "1e-6", queries=4), team="alice")
    accountant.admin.add_analyst("carol", Budget(2, "1e-6"), team="alice")
    buy(accountant, "bob", "a")
    carol = accountant.standing("carol")
    assert (carol.team, carol.queries_left) == ("alice", 3)
    assert accountant.stored(carol.account, ["a"]) == {"a": b"42"}
    assert accountant.history("carol") == []
    assert accountant.standing("alice").share_spent == 0


def test_threads_on_two_accountants_race_without_overspending(accountant, location):
    def attempt(number):
        key, mine = f"k{number % 16}", (accountant, other)[number % 3 == 0]
        try:
            receipt = mine.charge("alice", {key: [cost]}, QUERY)
        except BudgetExhausted:
            return None
        return key, mine.settle(receipt, {key: str(number).encode()})[key]

    budget = accountant.standing("alice").budget
    cost = budget.gaussian_for(budget.capacity / 10)
    with Accountant.open(location) as other, ThreadPoolExecutor(16) as pool:
        released = set(pool.map(attempt, range(64))) - {None}
    assert len(released) == len(dict(released)) == 10
    assert verify(accountant.book).charges == 10


def test_racing_creators_make_one_ledger(location):
    def create(_):
        with Accountant.create(location, Budget(8, "1e-5")) as accountant:
            return accountant.created, accountant.secret

    with ThreadPoolExecutor(4) as pool:
        made, secrets = zip(*pool.map(create, range(4)), strict=True)
    assert (sum(made), len(set(secrets))) == (1, 1)


def test_unknown_and_disabled_analysts_cannot_charge(accountant):
    for name in ("bob", "Alice", "", "a\0\ud800'; --"):
        with pytest.raises(UnknownAnalyst):
            accountant.charge(name, {"a": SMALL}, QUERY)
    buy(accountant, "alice", "a")
    assert accountant.admin.set_enabled("alice", False)
    assert accountant.credential("alice") is None
    with pytest.raises(AnalystDisabled):
        buy(accountant, "alice", "a")
    accountant.admin.set_enabled("alice", True, reason="back from leave")
    assert accountant.standing("alice").queries_left == 9
    with pytest.raises(ChangeRefused, match="already"):
        accountant.admin.add_analyst("alice", Budget(1, "1e-6"))
    last = next(read_log(accountant.book, newest_first=True))
    assert (last.kind, last.analyst, last.by, last.reason) == (
        "enable",
        "alice",
        getpass.getuser(),
        "back from leave",
    )


def test_a_standing_shows_at_once_what_another_process_changed(accountant, location):
    assert accountant.standing("alice").enabled
    with Accountant.open(location) as other:
        other.charge(
            "alice", {"k": [other.standing("alice").budget.gaussian_at(Fraction(1, 2))]}, Request("")
        )
        assert accountant.standing("alice").share_spent == other.standing("alice").share_spent > 0
        other.admin.set_enabled("alice", False)
        assert not accountant.standing("alice").enabled


def test_a_grant_only_raises_and_leaves_spending_and_the_cap(accountant):
    before = buy(accountant, "alice", "a", queries=10).standing
    for lower in ({"epsilon": Fraction("0.9")}, {"epsilon": 2, "delta": Fraction("1e-7")}):
        with pytest.raises(ChangeRefused, match="higher total"):
            accountant.admin.grant("alice", **lower)
    assert accountant.admin.grant("alice", epsilon=2, tables=["people"]) == ["ε from 1 to 2", "tables people"]
    after = accountant.standing("alice")
    assert (after.balance.spent, after.cap) == (before.balance.spent, before.cap)
    assert (after.budget.delta_keys, after.tables) == (before.budget.delta_keys, {"people"})
    assert after.epsilon_spent == pytest.approx(1)
    assert after.queries_left == 7
    assert verify(accountant.book).problem is None


def test_delta_still_lasts_as_long_as_the_budget_after_a_grant(location):
    with Accountant.create(location, Budget(8, "1e-2")) as accountant:
        accountant.admin.add_analyst("alice", Budget(1, "1e-6", queries=4))
        for number in range(3):
            spend_on_keys(accountant, "alice", f"before {number}")
        accountant.admin.grant("alice", epsilon=3)
        for number in range(accountant.standing("alice").queries_left):
            assert spend_on_keys(accountant, "alice", f"after {number}") > 0
        assert accountant.standing("alice").queries_left == 0


def test_a_lowered_cap_binds_a_running_accountant_and_refunds_nothing(accountant, location):
    accountant.rely_on({"people": "person"})
    buy(accountant, "alice", "a", queries=5)
    with Accountant.open(location) as owner:
        assert owner.admin.apply(Budget("0.1", "1e-5"), {"people": "person"}).cap.share_spent > 1
        with pytest.raises(BudgetExhausted, match="overall"):
            buy(accountant, "alice", "b")
        owner.admin.apply(Budget(9, "1e-5"), {"people": "person", "new": "public"})
    assert buy(accountant, "alice", "b").standing.queries_left == 4
    assert verify(accountant.book).problem is None


@pytest.mark.parametrize("protection", [{"people": "household"}, {"people": "public"}, {"other": "person"}])
def test_an_accountant_on_the_old_protection_stops(accountant, location, protection):
    accountant.rely_on({"people": "person"})
    receipt = accountant.charge("alice", {"a": SMALL}, QUERY)
    with Accountant.open(location) as owner:
        owner.admin.apply(Budget(8, "1e-5"), protection)
    for step in (
        lambda: accountant.standing("alice"),
        lambda: accountant.stored("analyst:alice", ["a"]),
        lambda: accountant.charge("alice", {"b": SMALL}, QUERY),
        lambda: accountant.settle(receipt, {"a": b"1"}),
    ):
        with pytest.raises(PolicyChanged):
            step()


def test_the_rule_changes_for_everyone_until_something_is_spent(accountant):
    accountant.admin.apply(Budget(8, "1e-5", "basic"), {"people": "person"})
    assert buy(accountant, "alice", "a").standing.budget == Budget(1, "1e-6", "basic", 10)
    with pytest.raises(ChangeRefused, match="has been spent"):
        accountant.admin.apply(Budget(8, "1e-5"), {"people": "person"})
    with pytest.raises(ChangeRefused, match="the cap's rule"):
        accountant.admin.add_analyst("bob", Budget(1, "1e-6"))
    assert verify(accountant.book).problem is None


def test_history_has_each_statement_once_and_in_order(accountant):
    accountant.record("alice", Request("SELECT * -- \0\ud800"), "refused", message="rows")
    buy(accountant, "alice", "a", sql="first")
    accountant.charge("alice", {"b": SMALL}, Request("unfinished"))
    with pytest.raises(BudgetExhausted):
        buy(accountant, "alice", "c", sql="too dear", queries=10)
    accountant.record("alice", Request("first"), "replayed")
    history = accountant.history("alice")
    assert [(item.sql, item.outcome) for item in history] == [
        ("SELECT * -- \0\ud800", "refused"),
        ("first", "answered"),
        ("unfinished", "charged"),
        ("too dear", "denied"),
        ("first", "replayed"),
    ]
    paid = history[1]
    assert (paid.share, paid.notices, paid.canonical, paid.mechanism) == (
        0.1,
        ("margin ±5",),
        "canonical a",
        "gaussian",
    )
    alone = accountant.standing("alice").budget.gaussian_at(Fraction(paid.epsilon))
    assert alone.mu_squared == pytest.approx(paid.amount)


def test_the_summary_gives_each_rules_figure(accountant):
    accountant.charge("alice", {str(n): SMALL for n in range(554)}, QUERY)
    summary = summarise(accountant.book)
    figures = summary.by_rule("analyst:alice")
    assert summary.by_analyst["alice"].statements == 1
    assert figures["gaussian"] == pytest.approx(0.9994, abs=1e-3)
    assert figures["zcdp"] == pytest.approx(1.077, abs=2e-3)
    assert figures["zcdp"] < figures["advanced"] < figures["basic"]


def test_a_locked_ledger_denies_and_recovers(accountant, location, monkeypatch):
    monkeypatch.setattr(base, "WAIT_SECONDS", 0.1)
    with Accountant.open(location) as impatient:
        with locked(location):
            impatient.record("alice", QUERY, "refused")
            with pytest.raises(LedgerError, match="locked"):
                impatient.charge("alice", {"a": SMALL}, QUERY)
        monkeypatch.undo()
        assert buy(impatient, "alice", "a").standing.queries_left == 9
        assert [item.outcome for item in impatient.history("alice")] == ["refused", "answered"]


def test_a_ledger_that_loses_its_newest_entries_denies(accountant, location):
    accountant.charge("alice", {"a": SMALL}, QUERY)
    run_sql(location, "DELETE FROM ledger_entries WHERE kind = 'charge'")
    with pytest.raises(LedgerError, match="rolled back"):
        accountant.charge("alice", {"b": SMALL}, QUERY)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE ledger_accounts SET spent = 'x'",
        "DELETE FROM ledger_accounts WHERE id = 'overall'",
        "UPDATE ledger_answers SET answer = substr(answer, 1, 1)",
        "DROP TABLE ledger_charges",
    ],
)
def test_a_corrupt_ledger_denies(accountant, location, damage):
    buy(accountant, "alice", "a")
    run_sql(location, damage)
    with pytest.raises(LedgerError, match="corrupt"):
        buy(accountant, "alice", "a")


def test_an_older_format_is_migrated_and_a_newer_one_refused(accountant, location):
    accountant.charge("alice", {"a": SMALL}, QUERY)
    base.MIGRATIONS.append(("CREATE TABLE ledger_later (note {bytes})",))
    try:
        with Accountant.open(location) as newer:
            assert verify(newer.book).charges == 1
    finally:
        base.MIGRATIONS.pop()
    assert run_sql(location, "SELECT count(*) FROM ledger_later") == [(0,)]
    for use in (lambda: Accountant.open(location), lambda: accountant.standing("alice")):
        with pytest.raises(LedgerError, match=f"reads formats up to {len(base.MIGRATIONS)}; upgrade"):
            use()
