"""Shared draws, mechanisms' states, savings and tallies, on both kinds of ledger."""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

from accountant import (
    Accountant,
    Budget,
    BudgetExhausted,
    Exposure,
    Gaussian,
    LedgerError,
    Request,
    State,
    StateConflict,
)
from accountant.backup import backup
from accountant.records import CAP
from accountant.summary import summarise
from accountant.verify import verify
from tests.support.ledgers import buy, run_sql

QUERY = Request("SELECT 1")
PRICE = Fraction("1e-4")
SMALL = [Gaussian(PRICE)]
ALICE = "analyst:alice"


@pytest.fixture(autouse=True)
def others(accountant):
    for name in ("bob", "carol"):
        accountant.admin.add_analyst(name, Budget(1, "1e-6", queries=10))


def share(accountant, analyst, answer, costs=SMALL):
    receipt = accountant.charge(analyst, {"k": costs}, QUERY, shareable=["k"])
    return accountant.settle(receipt, {"k": answer})["k"]


def verified_cap(accountant):
    found = verify(accountant.book)
    assert found.problem is None
    return found.accounts[CAP]


def test_a_shared_draw_is_paid_in_full_by_each_and_once_by_the_cap(accountant):
    assert share(accountant, "alice", b"first") == b"first"
    assert accountant.stored("analyst:bob", ["k"]) == {}
    assert share(accountant, "bob", b"second") == b"first"
    assert accountant.standing("alice").balance.spent == accountant.standing("bob").balance.spent == PRICE
    assert accountant.standing("alice").balance.tally == accountant.standing("bob").balance.tally
    cap = verified_cap(accountant)
    assert (cap.spent, cap.tally.releases) == (PRICE, 1)
    overall = summarise(accountant.book).by_account[CAP]
    assert (overall.amount(cap.budget), overall.saved) == (PRICE, PRICE)


def test_a_draw_is_shared_only_at_the_same_cost_and_when_both_say_so(accountant):
    own = accountant.charge("alice", {"k": SMALL}, QUERY)
    accountant.settle(own, {"k": b"alice"})
    assert share(accountant, "bob", b"bob") == b"bob"
    assert share(accountant, "carol", b"carol", [Gaussian(2 * PRICE)]) == b"carol"
    assert verified_cap(accountant).spent == 4 * PRICE


def test_a_retry_that_forgets_to_share_still_gets_the_one_draw(accountant):
    accountant.charge("alice", {"k": SMALL}, QUERY, shareable=["k"])
    assert share(accountant, "bob", b"bob") == b"bob"
    retry = accountant.charge("alice", {"k": SMALL}, QUERY)
    assert accountant.settle(retry, {"k": b"alice"}) == {"k": b"bob"}
    assert verified_cap(accountant).spent == PRICE


def test_racing_budgets_get_one_draw(accountant, location):
    with Accountant.open(location) as other, ThreadPoolExecutor(3) as pool:
        names = ["alice", "bob", "carol"]
        answers = set(pool.map(share, [accountant, other, other], names, map(str.encode, names)))
    assert len(answers) == 1
    assert verified_cap(accountant).spent == PRICE


def test_a_full_cap_denies_a_shared_draw_as_it_denies_a_fresh_one(accountant):
    share(accountant, "alice", b"1")
    accountant.admin.apply(Budget("0.04", "1e-5"), {"people": "person"})
    denials = set()
    for key in ("k", "never asked"):
        with pytest.raises(BudgetExhausted, match="overall") as denial:
            accountant.charge("bob", {key: SMALL}, QUERY, shareable=[key])
        denials.add(str(denial.value))
    assert len(denials) == 1


@pytest.mark.parametrize("cheat", ["joined", "redrawn"])
def test_verify_finds_a_shared_draw_that_the_cap_did_not_cover(accountant, monkeypatch, cheat):
    if cheat == "joined":
        monkeypatch.setattr("accountant.charging._draws", lambda *_: {"k": "joined"})
    else:
        monkeypatch.setattr("accountant.storing._SHARED_ANSWER", "SELECT 1 WHERE ? = 'a' AND ? = 'b'")
    share(accountant, "alice", b"1")
    share(accountant, "bob", b"2")
    assert verify(accountant.book).bad_entry == {"joined": 5, "redrawn": 8}[cheat]


def test_keys_are_found_by_their_start_taken_literally(accountant):
    keys = ["a", "a%/1", "a/", "a/Z", "a/b", "a/é", "a/😀", "a0", "A/b"]
    receipt = accountant.charge("alice", dict.fromkeys([*keys, "a/unanswered"], SMALL), QUERY)
    accountant.settle(receipt, dict.fromkeys(keys, b""))
    buy(accountant, "alice", "a/A")
    assert list(accountant.stored_under(ALICE, ["a/"])) == ["a/", "a/Z", "a/b", "a/é", "a/😀", "a/A"]
    assert list(accountant.stored_under(ALICE, ["a/", "A"], most=2)) == ["A/b", "a/", "a/A"]
    assert accountant.stored_under(ALICE, ["a%"]) == {"a%/1": tuple(SMALL)}
    assert accountant.stored_under("analyst:bob", [""]) == {}


def test_a_state_changes_with_its_answers_or_not_at_all(accountant, location, tmp_path):
    receipt = accountant.charge("alice", {"a": SMALL, "b": SMALL}, QUERY)
    assert accountant.state(ALICE, "model") == State(0, b"")
    accountant.settle(receipt, {"a": b"1"}, states={"model": State(0, b"one")})
    with pytest.raises(StateConflict):
        accountant.settle(receipt, {"b": b"2"}, states={"model": State(0, b"stale")})
    assert accountant.stored(ALICE, "ab") == {"a": b"1"}
    version = accountant.state_version(ALICE, "model")
    accountant.settle(accountant.charge("alice", {}, QUERY), {}, states={"model": State(version, b"two")})

    backup(accountant.book, tmp_path / "copy.db")
    for place in (location, tmp_path / "copy.db"):
        with Accountant.open(place) as restarted:
            assert restarted.state(ALICE, "model") == State(version + 1, b"two")
            assert restarted.state("analyst:bob", "model").version == 0
            assert verify(restarted.book).problem is None


@pytest.mark.parametrize("edit", ["DELETE FROM ledger_states", "UPDATE ledger_states SET content = ?"])
def test_verify_finds_a_lost_or_altered_state(accountant, location, edit):
    accountant.settle(accountant.charge("alice", {}, QUERY), {}, states={"model": State(0, b"one")})
    run_sql(location, edit, [b"other"] * edit.count("?"))
    assert verify(accountant.book).problem.startswith("the state 'model' of 'analyst:alice'")
    if "UPDATE" in edit:
        with pytest.raises(LedgerError, match="corrupt"):
            accountant.state(ALICE, "model")


def test_savings_add_up_even_past_the_logs_rate(accountant, location):
    for _ in range(300):
        accountant.record("alice", QUERY, "replayed", saved=Fraction(1, 10))
    accountant.record("nobody", QUERY, "replayed", saved=Fraction(1, 10))
    accountant.close()
    with Accountant.open(location) as auditor:
        summary = summarise(auditor.book)
        assert {item.outcome for item in auditor.history("alice")} == {"replayed"}
        assert verify(auditor.book).problem is None
    saved = [summary.by_account[id].saved / Budget(1, "1e-6").capacity for id in (ALICE, CAP, "analyst:bob")]
    assert saved == pytest.approx([30, 30, 0])


def test_the_tally_counts_each_paid_key_once_and_keeps_the_first_budget(accountant):
    cells, choice = Exposure.gaussian(16, spread=1, sigma=100), Exposure.choice(1024)
    first = accountant.standing("alice").budget
    accountant.charge("alice", {"a": SMALL}, QUERY, exposures={"a": cells})
    accountant.admin.grant("alice", epsilon=2)
    receipt = accountant.charge("alice", {"a": SMALL, "b": SMALL}, QUERY, exposures={"a": cells, "b": choice})
    assert receipt.standing.balance.tally == (2, cells + choice, first)
    assert accountant.standing("alice").balance.tally == receipt.standing.balance.tally
    assert buy(accountant, "alice", "undescribed").standing.balance.tally.exposure.unbounded == 1
    assert verified_cap(accountant).tally.exposure.cells == 16
