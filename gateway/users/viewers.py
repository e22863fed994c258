"""Deciding which viewers a service account may act for. Everything here may raise LedgerError."""

from __future__ import annotations

from accountant import Accountant, ChangeRefused
from accountant.records import SSO, Analyst, is_analyst_name, origin_of, team_account


def is_service(accountant: Accountant, name: str) -> bool:
    [found] = _analysts(accountant, name)
    return found is not None and found.terms.acts_for is not None


def find(accountant: Accountant, service: str, name: str) -> str | None:
    """The account of the viewer whom the service calls so, which is enrolled if need be.

    None whatever the reason, so that a service cannot tell a name outside its team from a missing one.
    """
    own_name = f"{service}/{name}"
    actor, named, enrolled = _analysts(accountant, service, name, own_name)
    if actor is None or actor.terms.acts_for is None:
        return None
    if named is not None and _is_member(actor, named):  # even if disabled, or they would start afresh
        enrolled = named
    elif enrolled is None and actor.terms.enrol and name:
        try:
            enrolled = accountant.admin.enrol(own_name, actor.terms.acts_for, quota=actor.terms.quota)
        except ChangeRefused:
            return None
    return enrolled.name if enrolled and enrolled.enabled and _is_member(actor, enrolled) else None


def may_act_for(accountant: Accountant, service: str, account: str) -> bool:
    actor, viewer = _analysts(accountant, service, account)
    return actor is not None and viewer is not None and _is_member(actor, viewer)


def _is_member(service: Analyst, viewer: Analyst) -> bool:
    """Another service account does not count, nor do the names that it enrolled."""
    team = service.terms.acts_for
    return (
        team is not None
        and viewer.account == team_account(team)
        and viewer.terms.acts_for is None
        and origin_of(viewer.name) in (None, service.name, SSO)
    )


def _analysts(accountant: Accountant, *names: str) -> list[Analyst | None]:
    with accountant.book.read() as page:
        found = page.analysts(*valid) if (valid := list(filter(is_analyst_name, names))) else {}
    return [found.get(name) for name in names]
