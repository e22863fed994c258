"""Adding, enrolling, disabling and removing analysts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction

from accountant.admin.changes import AdminBase, cap_of, record_change, tables_in_words, terms_in_words
from accountant.admin.checks import check_name, check_terms, existing_analyst, local_analyst
from accountant.admin.logins import drop_login
from accountant.book import Page
from accountant.budget import Budget, describe
from accountant.errors import ChangeRefused
from accountant.records import (
    CAP,
    OWNER,
    TOKEN,
    Account,
    Analyst,
    Terms,
    origin_of,
    own_account,
    team_account,
    team_of,
)

MOST_ENROLLED = 100_000  # names from one origin


class AnalystAdmin(AdminBase):
    def add_analyst(
        self,
        name: str,
        budget: Budget,
        *,
        team: str | None = None,
        tables: Iterable[str] | None = None,
        credential: str = "",
        terms: Terms | None = None,
        reason: str | None = None,
    ) -> None:
        """Add an analyst. `budget` is their own or their new team's; a team that exists keeps its budget."""
        check_name(name)
        terms = terms or Terms()
        team = terms.acts_for if team is None else team
        if team is not None:
            check_name(team)
        account = own_account(name) if team is None else team_account(team)
        analyst = Analyst(
            name, account, True, None if tables is None else frozenset(tables), credential, terms
        )
        check_terms(terms, team, name)
        with self._book.write() as page:
            for taken in page.analysts(name).values():
                if taken.terms.removed:
                    raise ChangeRefused(f"the analyst {name!r} was removed, and a name never starts afresh")
                raise ChangeRefused(f"there is already an analyst named {name!r}")
            if page.logins(OWNER, name):
                raise ChangeRefused(f"there is already an owner named {name!r}")
            _join(page, "add", analyst, budget, reason)

    def enrol(
        self,
        name: str,
        team: str,
        *,
        budget: Budget | None = None,
        credential: str = "",
        quota: Fraction | None = None,
        tables: Iterable[str] | None = None,
        standing: bool = False,
    ) -> Analyst:
        """Make an outside name, `ORIGIN/NAME`, a member of a team. `budget` is for a team that is missing.

        Someone who is in that team already is left as they are. From another team they move, and get these
        tables and this quota. Someone who is disabled stays so. `credential` says who the name stands for.
        """
        check_name(team)
        if origin_of(name) is None:
            raise ChangeRefused(f"{name[:100]!r} cannot be a name: it is empty, too long or not printable")
        terms = Terms(standing=standing, quota=quota)
        check_terms(terms, team, name)
        granted = None if tables is None else frozenset(tables)
        new = Analyst(name, team_account(team), True, granted, credential, terms)
        with self._book.read() as page:  # most calls change nothing
            known = _enrolled(page, new)
        if known is None or known.account != new.account:
            with self._book.write() as page:
                known = _enrolled(page, new)
                if known is None or known.account != new.account:
                    if known is None:
                        _require_place(page, name.partition("/")[0])
                    known = replace(new, enabled=known is None or known.enabled)
                    _join(page, "enrol", known, budget, None)
        return known

    def set_credential(self, name: str, credential: str, *, reason: str | None = None) -> None:
        with self._book.write() as page:
            analyst = replace(local_analyst(page, name), credential=credential)
            record_change(page, "passwd", ["new password"], reason, analyst=analyst)

    def set_enabled(self, name: str, enabled: bool, *, reason: str | None = None) -> bool:
        """Enable or disable an analyst, and return whether that changed anything."""
        with self._book.write() as page:
            analyst = existing_analyst(page, name) if enabled else page.analyst(name)
            if analyst.enabled != enabled:
                kind = "enable" if enabled else "disable"
                record_change(page, kind, [], reason, analyst=replace(analyst, enabled=enabled))
            return analyst.enabled != enabled

    def remove(self, name: str, *, reason: str | None = None) -> bool:
        """End an account and its tokens for good. Its name and its spending stay in the ledger.

        Returns False if it had been removed already.
        """
        with self._book.write() as page:
            analyst = page.analyst(name)
            if analyst.terms.removed:
                return False
            for token in page.logins(TOKEN):
                if token.analyst == name:
                    drop_login(page, token, reason)
            credential = analyst.credential if origin_of(name) else ""  # it says who an outside name was
            ended = replace(
                analyst, enabled=False, credential=credential, terms=replace(analyst.terms, removed=True)
            )
            record_change(page, "remove", [], reason, analyst=ended)
            return True


def _join(page: Page, kind: str, analyst: Analyst, budget: Budget | None, reason: str | None) -> None:
    accounts = page.accounts(CAP, analyst.account)
    if budget is None:
        if analyst.account not in accounts:
            raise ChangeRefused(f"there is no team named {team_of(analyst.account)!r}")
        budget = accounts[analyst.account].budget
    if budget.rule != (rule := cap_of(accounts).budget.rule):
        raise ChangeRefused(f"every budget in this ledger follows the cap's rule, {rule}")
    new = [] if analyst.account in accounts else [Account(analyst.account, budget)]
    notes = [f"{describe(budget)}, {budget.queries} queries"] * bool(new and not analyst.terms.published_only)
    notes += [] if (team := team_of(analyst.account)) is None else [f"team {team}"]
    notes += [] if analyst.tables is None else [tables_in_words(analyst)]
    record_change(page, kind, notes + terms_in_words(analyst.terms), reason, analyst=analyst, accounts=new)


def _enrolled(page: Page, new: Analyst) -> Analyst | None:
    """The analyst who has this name already, if any. It refuses a name that was removed or is another's."""
    known = page.analysts(new.name).get(new.name)
    if known and (known.terms.removed or known.credential != new.credential):
        why = "was removed" if known.terms.removed else "is someone else"
        raise ChangeRefused(f"the analyst {new.name!r} {why}")
    return known


def _require_place(page: Page, origin: str) -> None:
    query = "SELECT count(*) FROM ledger_analysts WHERE substr(name, 1, ?) = ?"
    if page.sql.run(query, [len(origin) + 1, f"{origin}/"])[0][0] >= MOST_ENROLLED:
        raise ChangeRefused(f"{origin} has enrolled {MOST_ENROLLED:,} names, which is the most")
