"""Tokens and owners' logins, on both kinds of ledger."""

from datetime import datetime, timedelta, timezone

import pytest

from accountant import Accountant, Budget, ChangeRefused, UnknownAnalyst
from accountant.backup import backup
from accountant.log import read_log
from accountant.summary import summarise
from accountant.verify import verify
from tests.support.ledgers import run_sql


@pytest.fixture(autouse=True)
def logins(accountant):
    noon = datetime(2030, 1, 1, 14, tzinfo=timezone(timedelta(hours=2)))
    accountant.admin.put_login("token", "t2", "secret 1", analyst="alice", label="nightly", expires=noon)
    accountant.admin.put_login("token", "t1", "secret 2", analyst="alice")
    accountant.admin.put_login("owner", "olga", "secret 3", reason="the console")


def test_logins_are_kept_replaced_and_removed_in_the_log_without_their_secrets(
    accountant, location, tmp_path
):
    first, second = accountant.logins("token")
    assert (first.id, first.label, first.expires, second.id) == (
        "t2",
        "nightly",
        datetime(2030, 1, 1, 12),
        "t1",
    )
    assert [accountant.login(*key) for key in (("owner", "t1"), ("token", "\0\ud800"), ("token", ""))] == [
        None
    ] * 3
    accountant.admin.put_login("owner", "olga", "secret 4", replace=True)
    assert [accountant.admin.remove_login("token", "t1") for _ in range(2)] == [True, False]

    backup(accountant.book, tmp_path / "copy.db")
    with Accountant.open(tmp_path / "copy.db") as copy:
        assert (copy.logins("token"), copy.login("owner", "olga").credential) == ([first], "secret 4")
        assert verify(copy.book).problem is None
        assert summarise(copy.book).events[0].cap == Budget(8, "1e-5")
    assert [(item.kind, item.analyst, item.message) for item in read_log(accountant.book)][-2:] == [
        ("owner", "", "olga changed"),
        ("token", "alice", "t1 removed"),
    ]
    assert "secret" not in repr([first, run_sql(location, "SELECT body FROM ledger_entries")])


def test_a_login_that_would_clash_is_refused(accountant):
    admin = accountant.admin
    for change, message in (
        (lambda: admin.put_login("owner", "alice", "x"), "already an analyst"),
        (lambda: admin.add_analyst("olga", Budget(1, "1e-6")), "already an owner"),
        (lambda: admin.put_login("owner", "olga", "x"), "exists already"),
        (lambda: admin.put_login("owner", "otto", "x", replace=True), "does not exist"),
        (lambda: admin.put_login("token", "t3", "x", analyst="alice", label="a\0b"), "printable"),
    ):
        with pytest.raises(ChangeRefused, match=message):
            change()
    with pytest.raises(UnknownAnalyst):
        admin.put_login("token", "t3", "x", analyst="bob")


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        ("UPDATE ledger_logins SET expires = NULL", "the token 't2'"),
        ("UPDATE ledger_logins SET id = 'mallory' WHERE kind = 'owner'", "the owner 'mallory'"),
    ],
)
def test_verify_finds_an_edited_login(accountant, location, edit, problem):
    run_sql(location, edit)
    assert verify(accountant.book).problem.startswith(problem)
