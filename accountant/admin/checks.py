"""The checks that refuse a change to an analyst: a bad name, terms that conflict, a removed account."""

from __future__ import annotations

from accountant.book import Page
from accountant.errors import ChangeRefused
from accountant.records import NAME, SSO, Analyst, Terms, origin_of


def check_name(name: str) -> None:
    if not NAME.fullmatch(name) or len(name.encode()) > 63:  # PostgreSQL's limit, at which clients cut it
        raise ChangeRefused(
            f"{name[:100]!r} cannot be a name: use up to 63 bytes of letters, digits and _ . @ + -,"
            " starting with a letter, a digit or _"
        )


def check_terms(terms: Terms, team: str | None, name: str) -> None:
    if terms.acts_for and (name == SSO or origin_of(name)):
        raise ChangeRefused(f"{name} cannot be a service account: that name stands for outside people")
    if terms.quota is not None and not 0 <= terms.quota <= 1:
        raise ChangeRefused("a quota is a share of the team's budget, from 0 to 1: write 0.1 for 10%")
    if terms.quota is not None and team is None:
        raise ChangeRefused("a quota is a share of a team's budget, and this analyst is in no team")
    if terms.enrol and terms.acts_for is None:
        raise ChangeRefused("only a service account, which acts for a team, can enrol its members")
    if terms.acts_for not in (None, team):
        raise ChangeRefused(f"a service account that acts for team {terms.acts_for} belongs to that team")
    if terms.published_only and team is not None:
        raise ChangeRefused("a reader of publications has no budget, and so is in no team")


def existing_analyst(page: Page, name: str) -> Analyst:
    if (analyst := page.analyst(name)).terms.removed:
        raise ChangeRefused(f"the analyst {name!r} was removed, and that is for good")
    return analyst


def local_analyst(page: Page, name: str) -> Analyst:
    """An analyst whom the owner added, and who can therefore have a password or a token."""
    analyst = existing_analyst(page, name)
    if origin := origin_of(name):
        raise ChangeRefused(f"{name} comes in through {origin}, and can have no password or token")
    return analyst
