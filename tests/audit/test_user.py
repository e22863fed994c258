"""`gateway user`, `gateway policy` and `gateway ledger`."""

import getpass
import re

import pytest
from scramp import ScramMechanism

from accountant import Accountant, BudgetExhausted
from gateway.users import verifier_for
from tests.support.ledgers import buy, run_sql


def accepts(owner, name, password):
    with owner.accountant() as accountant:
        verifier = verifier_for(accountant, name)
    return (
        ScramMechanism().make_auth_info(password, verifier.iterations, verifier.salt)[1]
        == verifier.stored_key
    )


def spend(owner, name, key, queries=1):
    with owner.accountant() as accountant:
        buy(accountant, name, key, queries=queries)


def test_the_first_analyst_creates_the_ledger_and_gets_a_password_that_is_not_stored(newcomer):
    first, second = (newcomer.ok("user", "add", name).out for name in ("alice", "bob"))
    assert "Created a new ledger" in first and "Created" not in second
    password = re.search(r"only now\): (\w+)", first)[1]
    assert accepts(newcomer, "alice", password) and not accepts(newcomer, "bob", password)
    assert password.encode() not in newcomer.ledger.read_bytes()


@pytest.mark.parametrize(
    "typed", [b"p\xc3\xa4ss word", b"p\xc3\xa4ss word\n", b"\xef\xbb\xbfp\xc3\xa4ss word\r\n"]
)
def test_a_password_file_works_however_it_was_saved(owner, typed):
    assert "word" not in owner.ok("user", "passwd", "alice", "--password-stdin", stdin=typed).out.replace(
        "password", ""
    )
    assert accepts(owner, "alice", "päss word")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a b"], "cannot be a name"),
        (["é" * 40], "63 bytes"),
        (["bob", "--team", "\x1b[31m"], "cannot be a name"),
        (["bob", "--epsilon", "0"], "epsilon must be above 0"),
        (["bob", "--epsilon", "nan"], "--epsilon must be a positive number"),
        (["bob", "--epsilon", "1e999"], "at most 1e9"),
        (["bob", "--delta", "1"], "below 1"),
        (["bob", "--delta", "0"], "only basic"),
        (["bob", "--queries", "0"], "queries must be"),
        (["bob", "--tables", "peple"], "Its tables are people, clinics"),
        (["bob", "--tables", ","], "names no table"),
        (["bob", "--password-stdin"], "between 1 and 1024"),
    ],
)
def test_a_mistake_is_named_and_creates_no_ledger(newcomer, arguments, message):
    assert message in newcomer.fails(2, "user", "add", *arguments)
    assert not newcomer.ledger.exists()


@pytest.mark.parametrize(
    "command",
    ["user list", "user disable alice", "audit summary", "audit verify", "policy apply", "ledger backup b"],
)
def test_no_other_command_creates_a_ledger(newcomer, command):
    assert "put it back" in newcomer.fails(1, *command.split())
    assert list(newcomer.ledger.parent.iterdir()) == [newcomer.policy]


@pytest.mark.parametrize("command", ["passwd", "disable", "enable", "grant --epsilon 2"])
def test_an_unknown_analyst_is_wrong_usage(owner, command):
    assert "no analyst named 'Alice'" in owner.fails(2, "user", *command.split(), "Alice")


def test_adding_an_analyst_again_resets_nothing(owner):
    spend(owner, "alice", "a")
    assert "already an analyst" in owner.fails(2, "user", "add", "alice")
    assert owner.json("user", "list")[0]["queries_left"] == 9


def test_a_team_has_one_budget(owner):
    owner.ok("user", "add", "bob", "--team", "lab", "--queries", "4", "--tables", "people")
    assert "already has a budget" in owner.fails(2, "user", "add", "carol", "--team", "lab", "--epsilon", "2")
    owner.ok("user", "add", "carol", "--team", "lab")
    spend(owner, "bob", "a")
    listed = [
        (one["name"], one["team"], one["queries_left"], one["tables"]) for one in owner.json("user", "list")
    ]
    assert listed == [("alice", None, 10, None), ("bob", "lab", 3, ["people"]), ("carol", "lab", 3, None)]
    assert re.search(r"bob +enabled +lab +1 +1e-06 +25.0% +3 +people", owner.ok("user", "list").out)
    assert owner.ok("user", "list", "-f", "csv").out.splitlines()[2].startswith("bob,True,lab,1.0,")


def test_a_grant_raises_the_total_and_keeps_the_spending(owner):
    spend(owner, "alice", "a", queries=10)
    assert "higher total" in owner.fails(2, "user", "grant", "alice", "--epsilon", "0.5")
    assert "nothing to grant" in owner.fails(2, "user", "grant", "alice")
    assert "7 of 10 queries left" in owner.ok("user", "grant", "alice", "--epsilon", "2").out
    assert "more than the cap" in owner.ok("user", "grant", "alice", "--epsilon", "9.5").err
    summary = owner.json("audit", "summary")
    assert summary["analysts"]["alice"]["epsilon_spent"] == pytest.approx(1)
    assert summary["overall"]["epsilon_total"] == 8


def test_every_change_is_logged_with_who_and_why(owner):
    commands = ["passwd", "disable", "enable", "grant --tables people", "grant --all-tables"]
    for command in commands:
        owner.ok("user", *command.split(), "alice", "--reason", f"why {command}")
    assert "already enabled" in owner.ok("user", "enable", "alice").out
    log = owner.json("audit", "log", "--outcome", "admin")[2:]
    assert [(item["action"], item["by"], item["reason"]) for item in log] == [
        (command.split()[0], getpass.getuser(), f"why {command}") for command in commands
    ]
    assert owner.json("audit", "verify")["ok"]


def test_a_disabled_analyst_cannot_log_in_until_enabled(owner):
    owner.ok("user", "passwd", "alice", "--password-stdin", stdin=b"secret")
    owner.ok("user", "disable", "alice")
    assert not accepts(owner, "alice", "secret")
    owner.ok("user", "enable", "alice")
    assert accepts(owner, "alice", "secret")


def test_a_changed_cap_must_be_applied_and_refunds_nothing(owner):
    spend(owner, "alice", "a", queries=5)
    assert "already agrees" in owner.ok("policy", "apply").out
    owner.edit("epsilon = 8.0", "epsilon = 0.5")
    assert "gateway policy apply" in owner.fails(2, "user", "add", "bob")
    assert "gateway policy apply" in owner.ok("audit", "summary").err
    applied = owner.ok("policy", "apply", "--reason", "the board")
    assert "ε from 8 to 0.5" in applied.out and "no new query" in applied.err
    assert "that of the earlier cap, ε = 8" in owner.json("audit", "summary")["caveats"][0]
    with pytest.raises(BudgetExhausted, match="overall"):
        spend(owner, "alice", "b")


def test_the_rule_is_frozen_by_spending(owner):
    spend(owner, "alice", "a")
    owner.edit("delta = 1e-5", 'delta = 1e-5\ncomposition = "basic"')
    assert "because budget has been spent" in owner.fails(2, "policy", "apply")


def test_another_protection_starts_a_new_guarantee(owner):
    spend(owner, "alice", "a")
    owner.edit("person_id", "household_id")
    assert "new guarantee" in owner.ok("policy", "apply").err
    assert "Earlier answers did not have it" in " ".join(owner.ok("audit", "summary").out.split())
    assert owner.json("user", "list")[0]["queries_left"] == 9


def test_a_backup_moves_a_ledger_to_postgres_and_back(owner, postgres, tmp_path):
    spend(owner, "alice", "a")
    head, url = owner.json("audit", "verify")["head"], postgres.new_database()
    assert head in owner.ok("ledger", "backup", url).out
    owner.edit("[budget]", f'ledger = "{url}"\n[budget]')
    assert owner.json("audit", "verify")["head"] == head
    assert "never replaces" in owner.fails(2, "ledger", "backup", "ledger.db")
    owner.ok("ledger", "backup", "copy.db")
    with Accountant.open(tmp_path / "copy.db") as copy:
        assert copy.stored("analyst:alice", ["a"]) == {"a": b"42"}


def test_a_backup_of_an_altered_ledger_says_so(owner):
    run_sql(str(owner.ledger), "UPDATE ledger_analysts SET enabled = 0")
    assert "the copy does not verify" in owner.fails(1, "ledger", "backup", "copy.db")
