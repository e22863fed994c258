"""The account of someone whom the provider vouches for. It is found by their subject, never by a name."""

from __future__ import annotations

import json
from contextlib import suppress

from accountant import Accountant, ChangeRefused
from accountant.records import SSO, Analyst, team_account
from gateway.policy import Policy
from gateway.users import analyst_budget
from gateway.users.sso import SignOnRefused, is_token
from gateway.users.sso.tokens import Person, person_of_token
from gateway.util.digest import digest

_NAME_BYTES = 40  # with the prefix and a suffix, a name stays within the 63 bytes that SET ROLE takes


def admit_token(accountant: Accountant, policy: Policy, token: str) -> str:
    if policy.sso is None or not is_token(token):
        hint = "Give the provider's ID token, or an access token that is a JSON Web Token."
        raise SignOnRefused("the password is not a sign-on token", hint=hint)
    return admit(accountant, policy, person_of_token(policy.sso, token))


def admit(accountant: Accountant, policy: Policy, person: Person) -> str:
    """The person's account name. The account is made at first sign-in, and changes team with their groups."""
    team = _team_of(policy, person)
    if team is None:
        raise SignOnRefused(
            "you are in no group that may use this gateway",
            hint="Ask the owner of the data which group to join, and then sign in again.",
        )
    account = _account_of(accountant, person)
    if account is None or (account.enabled and account.account != team_account(team)):
        account = _enrol(accountant, policy, person, team, [account.name] if account else _names_for(person))
    if not account.enabled:
        raise SignOnRefused("your account is disabled", hint="Ask the owner of the data.")
    _narrow(accountant, account, _tables_of(policy, team))
    return account.name


def is_still_admitted(accountant: Accountant, policy: Policy, person: Person) -> bool:
    """Whether a sign-in to the console goes on. Its groups may be old, so they move nobody."""
    team, account = _team_of(policy, person), _account_of(accountant, person)
    if team is None or account is None or not account.enabled or account.account != team_account(team):
        return False
    _narrow(accountant, account, _tables_of(policy, team))
    return True


def _team_of(policy: Policy, person: Person) -> str | None:
    teams = policy.sso.teams if policy.sso and policy.sso.issuer == person.issuer else {}
    return next((team for group, team in teams.items() if group in person.groups), None)


def _tables_of(policy: Policy, team: str) -> frozenset[str] | None:
    return frozenset(policy.sso.tables[team]) if policy.sso and team in policy.sso.tables else None


def _fingerprint(person: Person) -> str:
    return digest(json.dumps([person.issuer, person.subject]))


def _account_of(accountant: Accountant, person: Person) -> Analyst | None:
    with accountant.book.read() as page:
        return page.analyst_by_credential(f"oidc:{_fingerprint(person)}")


def _names_for(person: Person) -> list[str]:
    """A name to read in the audit, and others in case someone else has it."""
    given = next((name.strip() for name in person.names if name.strip() and name.isprintable()), "someone")
    name, mark = given.encode()[:_NAME_BYTES].decode(errors="ignore").strip(), _fingerprint(person)
    return [f"{SSO}/{name}{suffix}" for suffix in ("", f"~{mark[:6]}", f"~{mark[:18]}")]


def _enrol(accountant: Accountant, policy: Policy, person: Person, team: str, names: list[str]) -> Analyst:
    for name in names:
        with suppress(ChangeRefused):
            return accountant.admin.enrol(
                name,
                team,
                budget=analyst_budget(policy),
                credential=f"oidc:{_fingerprint(person)}",
                quota=policy.sso.quota if policy.sso else None,
                tables=_tables_of(policy, team),
            )
    raise SignOnRefused("no account can be made for you", hint="Ask the owner of the data.")


def _narrow(accountant: Accountant, account: Analyst, most: frozenset[str] | None) -> None:
    """A table that the policy takes from a team goes from those who joined before, too."""
    if most is not None and (account.tables is None or not account.tables <= most):
        tables = most if account.tables is None else account.tables & most
        accountant.admin.grant(account.name, tables=tables, reason="sso.tables in the policy")
