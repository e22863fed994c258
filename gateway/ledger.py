"""Opening the ledger that a policy names, and checking that the policy agrees with what the ledger pins."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

from accountant import (
    Accountant,
    AccountantError,
    Budget,
    Calendar,
    ChangeRefused,
    DataCap,
    LedgerError,
    LedgerMissing,
    UnknownAnalyst,
)
from accountant.budget import describe
from accountant.pinning import adopted, cap_in_words
from gateway.errors import GatewayError, UsageError
from gateway.policy.versions import filed, table_version, version_of

if TYPE_CHECKING:
    from gateway.policy import Policy


@contextmanager
def owner_errors() -> Iterator[None]:
    """Turn the accountant's errors into messages for the owner, with the details that analysts do not get."""
    try:
        yield
    except LedgerError as error:
        message = f"{error} ({error.detail})" if error.detail else str(error)
        if isinstance(error, LedgerMissing):
            hint = (
                "If there was a ledger, put it back: a new one would forget what was spent. "
                "To start the first one, run `gateway user add NAME`."
            )
            raise GatewayError(message, hint=hint) from error
        raise GatewayError(message) from error
    except UnknownAnalyst as error:
        raise UsageError(str(error), hint="`gateway user list` shows the analysts.") from error
    except ChangeRefused as error:
        raise UsageError(str(error)) from error
    except AccountantError as error:
        raise GatewayError(str(error)) from error


def cap_of(policy: Policy) -> Budget:
    try:
        return Budget(policy.budget.epsilon, policy.budget.delta, policy.budget.composition)
    except ValueError as error:
        raise UsageError(f"{policy.path}: budget: {error}") from error


def caps_of(policy: Policy) -> dict[str, DataCap]:
    caps = {}
    for name, cap in policy.caps.items():
        try:
            caps[name] = DataCap(
                frozenset(cap.tables), Budget(cap.epsilon, cap.delta, policy.budget.composition)
            )
        except ValueError as error:
            raise UsageError(f"{policy.path}: caps.{name}: {error}") from error
    return caps


def calendar_of(policy: Policy) -> Calendar:
    times = {name: table.time for name, table in policy.tables.items() if table.time}
    return Calendar(policy.budget.renew, policy.time_zone, times) if times else Calendar()


def open_accountant(policy: Policy, *, create: bool = False) -> Accountant:
    """An accountant that charges under this policy, and stops if another protection is applied.

    A caller that passes `create` must tell the owner when the result's `created` is true.
    """
    protection, calendar, caps = policy.protection(), calendar_of(policy), caps_of(policy)
    with owner_errors():
        if create:
            accountant = Accountant.create(policy.ledger, cap_of(policy), protection)
        else:
            accountant = Accountant.open(policy.ledger)
        try:
            require_agreement(accountant, policy)
            accountant.admin.pin_new(protection, calendar, caps)
        except BaseException:
            accountant.close()
            raise
    accountant.rely_on(protection, calendar)
    accountant.limit_storage(policy.analyst.storage_bytes)
    return accountant


@contextmanager
def owner_ledger(policy: Policy) -> Iterator[Accountant]:
    """The ledger for a command that releases nothing, and so must work even when the policy disagrees."""
    with owner_errors(), Accountant.open(policy.ledger) as accountant:
        yield accountant


def current_versions(accountant: Accountant, policy: Policy, now: datetime) -> dict[str, str]:
    """What each table's answers are filed under now. A table that `policy apply` removed matches none."""
    encodings = accountant.admin.encodings()
    return dict.fromkeys(accountant.pinned()[1].retired, "") | {
        table: filed(table_version(version_of(policy, table, now), policy.fingerprint(table, encodings)))
        for table in policy.tables
    }


def require_agreement(accountant: Accountant, policy: Policy) -> None:
    if found := disagreements(accountant, policy):
        raise UsageError(
            f"{policy.path} disagrees with its ledger: {'; '.join(found)}",
            hint="If the change is meant, record it with `gateway policy apply`. Spending stays.",
        )


def disagreements(accountant: Accountant, policy: Policy) -> list[str]:
    cap, pins = accountant.pinned()
    wanted, protection = cap_of(policy), policy.protection()
    found = []
    if (cap.epsilon, cap.delta, cap.rule) != (wanted.epsilon, wanted.delta, wanted.rule):
        found.append(f"the cap is {describe(wanted)} in the policy, and {describe(cap)} in the ledger")
    for table in pins.conflicts(protection):
        pinned = "was removed" if table in pins.retired else f"has [{pins.protection[table]}]"
        found.append(f"table {table} has [{protection[table]}] in the policy, and {pinned} in the ledger")
    calendar, caps = calendar_of(policy), caps_of(policy)
    with accountant.book.read() as page:
        differences = calendar.differences(adopted(page, calendar), policy.tables)
    differences += [
        (f"the cap {name}", cap_in_words(caps.get(name)), cap_in_words(one))
        for name, one in pins.caps.items()
        if caps.get(name) != one
    ]
    found += [
        f"{what} is {stated} in the policy, and {kept} in the ledger" for what, stated, kept in differences
    ]
    return found
