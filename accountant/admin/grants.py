"""Raising a budget, and changing an analyst's tables or terms."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from accountant.admin.changes import AdminBase, budget_notes, record_change, tables_in_words, terms_in_words
from accountant.admin.checks import check_terms, existing_analyst
from accountant.book import Page, decoding
from accountant.budget import Budget, describe
from accountant.errors import ChangeRefused
from accountant.records import Account, Analyst, Terms, origin_of, team_of


class GrantAdmin(AdminBase):
    def grant(
        self,
        name: str,
        *,
        epsilon: Fraction | None = None,
        delta: Fraction | None = None,
        queries: int | None = None,
        tables: Iterable[str] | None = None,
        all_tables: bool = False,
        reason: str | None = None,
        more_queries: int | None = None,
        terms: Mapping[str, Any] | None = None,
    ) -> list[str]:
        """Raise the total of the budget that pays for an analyst, or set its default price or their tables.

        Both parts of δ keep their proportion, so whatever passed the old filter passes the new one.
        `more_queries` raises ε by what so many default prices need. `terms` replaces fields of `Terms`; a
        service account's enrolled members follow, unless they were given their own.
        Returns what changed, in words.
        """
        if more_queries is not None and (more_queries < 1 or (epsilon, queries) != (None, None)):
            raise ChangeRefused(
                "more queries are at least 1, and set the ε and the number of queries themselves"
            )
        with self._book.write() as page:
            before = existing_analyst(page, name)
            with decoding("an account"):
                account = page.accounts(before.account)[before.account]
            old, new = account.budget, _granted_budget(account, epsilon, delta, queries, more_queries)
            if new.epsilon < old.epsilon or new.delta < old.delta:
                raise ChangeRefused(f"a grant sets a higher total, and {name} already has {describe(old)}")
            granted = None if all_tables else before.tables if tables is None else frozenset(tables)
            analyst = replace(before, tables=granted, terms=replace(before.terms, **terms or {}))
            check_terms(analyst.terms, team_of(analyst.account), name)
            if before.terms.own_quota is not None and analyst.terms.enrol and "quota" not in (terms or {}):
                raise ChangeRefused(
                    f"once {name} enrols members, its quota is each member's and binds it no longer:"
                    " give the quota again"
                )
            notes = budget_notes(old, new) + ([] if granted == before.tables else [tables_in_words(analyst)])
            notes += _new_terms(before.terms, analyst.terms)
            if notes:
                record_change(
                    page, "grant", notes, reason, analyst=analyst, accounts=[account.with_total(new)]
                )
                _pass_on(page, before, analyst.terms, reason)
            return notes


def _granted_budget(
    account: Account, epsilon: Fraction | None, delta: Fraction | None, queries: int | None, more: int | None
) -> Budget:
    old = account.budget
    new = replace(
        old,
        epsilon=old.epsilon if epsilon is None else epsilon,
        delta=old.delta if delta is None else delta,
        queries=old.queries if queries is None else queries,
    )
    if (new.epsilon, new.delta) != (old.epsilon, old.delta):
        new = replace(new, capacity_limit=old.capacity if more else None)
    new = new.with_more_queries(more) if more else new
    price, least = old.before_grants or (old.capacity / old.queries, old.delta)
    if account.tally.releases and (
        new.capacity / new.queries > price or new.delta > least or old.before_grants
    ):
        new = replace(new, before_grants=(min(price, new.capacity / new.queries), least))
    return new


def _new_terms(old: Terms, new: Terms) -> list[str]:
    before, after = terms_in_words(old), terms_in_words(new)
    ended = [f"no longer: {words}" for words in before if words not in after]
    return [words for words in after if words not in before] + ended


def _pass_on(page: Page, service: Analyst, terms: Terms, reason: str | None) -> None:
    """Give a service account's new quota and standing to the enrolled members who still have its old ones."""
    old = {part: getattr(service.terms, part) for part in ("quota", "standing")}
    if not (service.terms.enrol and terms.enrol):  # or the quota is the service's own
        return
    if all(getattr(terms, part) == old[part] for part in old):
        return
    for member in page.analysts().values():
        if origin_of(member.name) == service.name and not member.terms.removed:
            same = {part: getattr(terms, part) for part in old if getattr(member.terms, part) == old[part]}
            if notes := _new_terms(member.terms, new := replace(member.terms, **same)):
                record_change(page, "grant", notes, reason, analyst=replace(member, terms=new))
