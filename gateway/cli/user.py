"""`gateway user`: analysts, their passwords, budgets and tables."""

from __future__ import annotations

import re
from dataclasses import asdict, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import ConfigOption, FormatOption, ReasonOption, opened
from gateway.cli.output import Format, plain, print_csv, print_json, print_table, tell
from gateway.cli.passwords import PasswordStdin, get_password
from gateway.errors import UsageError

if TYPE_CHECKING:
    from accountant import Standing

app = typer.Typer(help="Add analysts, and manage their passwords, budgets and tables.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The name that the analyst logs in with.")]
Epsilon = Annotated[str | None, typer.Option(metavar="E", help="The budget's total ε.")]
Delta = Annotated[str | None, typer.Option(metavar="D", help="The budget's total δ.")]
Queries = Annotated[
    int | None, typer.Option(metavar="N", help="A query that names no price costs 1/N of the budget.")
]
Tables = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="Grant only these tables. The others do not exist for the analyst."),
]
Quota = Annotated[
    str | None,
    typer.Option(
        metavar="SHARE",
        help="The largest share of the team's budget that this member may spend, such as 0.1. A quota "
        "of 1 is no limit. With --enrol, it is the quota of each enrolled member instead.",
    ),
]
ActsFor = Annotated[
    str | None,
    typer.Option(
        metavar="TEAM", help="Make this a service account, which may act for the members of this team."
    ),
]
_STANDING = (
    "Turn gateway.standing on by default, so that one price buys a month of a dashboard's daily refreshes."
)
_PUBLISHED_ONLY = "Give the account no budget, so that it reads only what is published."
_ENROL = "Add to the team any new name that this service account acts for."


@app.command()
def add(
    name: Name,
    password_stdin: PasswordStdin = False,
    epsilon: Epsilon = None,
    delta: Delta = None,
    queries: Queries = None,
    team: Annotated[
        str | None,
        typer.Option(
            metavar="T",
            help="Join this team, and share its budget and stored answers. The first member sets the "
            "team's budget.",
        ),
    ] = None,
    tables: Tables = None,
    reason: ReasonOption = None,
    config: ConfigOption = None,
    quota: Quota = None,
    standing: Annotated[bool, typer.Option("--standing", help=_STANDING)] = False,
    published_only: Annotated[bool, typer.Option("--published-only", help=_PUBLISHED_ONLY)] = False,
    acts_for: ActsFor = None,
    enrol: Annotated[bool, typer.Option("--enrol", help=_ENROL)] = False,
) -> None:
    """Add an analyst.

    The analyst gets the budget under [analyst] in the policy, unless options give another. Adding the first
    analyst creates the ledger. A name is case-sensitive, and has up to 63 bytes of letters, digits and _ .
    @ + -.

    At a terminal, the command asks for a password. Elsewhere, unless --password-stdin is given, it makes
    one and prints it once.
    """
    from accountant import Terms
    from accountant.admin import check_name, check_terms
    from gateway.ledger import open_accountant, owner_errors
    from gateway.policy import load_policy
    from gateway.users import add_user, analyst_budget, known_tables

    policy = load_policy(config)
    with owner_errors():
        # All that can be checked without a ledger comes first, so that a mistake creates none.
        team = acts_for if team is None else team
        for given in (name, team):
            if given is not None:
                check_name(given)
        terms = Terms(standing, published_only, acts_for, enrol, _number("--quota", quota))
        check_terms(terms, team, name)
        if published_only and (epsilon, delta, queries) != (None,) * 3:
            raise UsageError("--published-only gives no budget; leave out --epsilon, --delta and --queries")
        totals = _number("--epsilon", epsilon), _number("--delta", delta)
        analyst_budget(policy, *totals, queries)
        granted = None if tables is None else known_tables(policy, _names(tables))
        password = get_password(password_stdin)
        with open_accountant(policy, create=True) as accountant:
            if accountant.created:
                print(
                    plain(f"Created a new ledger at {accountant.location}. It records all spending: keep it.")
                )
            add_user(
                accountant,
                policy,
                name,
                password.text,
                epsilon=totals[0],
                delta=totals[1],
                queries=queries,
                team=team,
                tables=granted,
                reason=reason,
                terms=terms,
            )
            password.announce(f"Added {name}.")
            _report(accountant.standing(name))


@app.command("list")
def list_analysts(format: FormatOption = Format.TABLE, config: ConfigOption = None) -> None:
    """List the analysts, with their budgets and tables."""
    from accountant.admin import terms_in_words
    from gateway.admin.audit.figures import number, percent

    with opened(config) as (_, accountant):
        with accountant.book.read() as page:
            names = list(page.analysts())
        standings = [accountant.standing(name) for name in names]
    if format is Format.TABLE:
        print_table(
            ["analyst", "status", "team", "epsilon", "delta", "spent", "queries left", "tables", "terms"],
            [
                [
                    *(
                        one.analyst,
                        "enabled" if one.enabled else "removed" if one.terms.removed else "disabled",
                        one.team,
                    ),
                    *(
                        None if one.terms.published_only else number(float(total))
                        for total in (one.budget.epsilon, one.budget.delta)
                    ),
                    *(percent(float(one.share_spent)), one.queries_left),
                    "all" if one.tables is None else ", ".join(sorted(one.tables)),
                    ", ".join(terms_in_words(replace(one.terms, removed=False))),
                ]
                for one in standings
            ],
        )
    elif format is Format.JSON:
        print_json([_record(one) for one in standings])
    else:
        fields = ["name", "enabled", "team", "epsilon_total", "delta_total", "epsilon_spent", "share_spent"]
        fields.append("queries_left")
        fields += ["tables", "standing", "published_only", "acts_for", "enrol", "quota", "removed"]
        records = [_record(one) | {"tables": ",".join(sorted(one.tables or ()))} for one in standings]
        print_csv(fields, [list(map(record.get, fields)) for record in records])


@app.command()
def passwd(
    name: Name,
    password_stdin: PasswordStdin = False,
    reason: ReasonOption = None,
    config: ConfigOption = None,
) -> None:
    """Set a new password.

    Open connections stay open. To end them, use `gateway user disable`.
    """

    with opened(config) as (_, accountant):
        accountant.standing(name)
        password = get_password(password_stdin)
        accountant.admin.set_credential(name, password.credential, reason=reason)
    password.announce(f"Changed the password of {name}.")


@app.command()
def disable(name: Name, reason: ReasonOption = None, config: ConfigOption = None) -> None:
    """Stop an analyst from logging in.

    Their open connections end at the next statement. Their spending stays.
    """
    with opened(config) as (_, accountant):
        changed = accountant.admin.set_enabled(name, False, reason=reason)
    print(f"Disabled {name}." if changed else f"{name} was already disabled.")


@app.command()
def enable(name: Name, reason: ReasonOption = None, config: ConfigOption = None) -> None:
    """Let a disabled analyst log in again.

    They keep the password and the spending that they had.
    """
    with opened(config) as (_, accountant):
        changed = accountant.admin.set_enabled(name, True, reason=reason)
    print(f"Enabled {name}." if changed else f"{name} was already enabled.")


@app.command()
def remove(name: Name, reason: ReasonOption = None, config: ConfigOption = None) -> None:
    """Remove an account, with its password and tokens, for good.

    Its spending and its entries in the log stay, and its name cannot be used again.
    """
    with opened(config) as (_, accountant):
        changed = accountant.admin.remove(name, reason=reason)
    print(
        f"Removed {name}. Their spending and their log stay." if changed else f"{name} was already removed."
    )


@app.command()
def grant(
    name: Name,
    epsilon: Epsilon = None,
    delta: Delta = None,
    queries: Queries = None,
    tables: Tables = None,
    all_tables: Annotated[bool, typer.Option("--all-tables", help="Grant every table.")] = False,
    reason: ReasonOption = None,
    config: ConfigOption = None,
    more_queries: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Raise ε by enough for N more queries, each with the same noise as before.",
        ),
    ] = None,
    quota: Quota = None,
    standing: Annotated[bool | None, typer.Option("--standing/--no-standing", help=_STANDING)] = None,
    published_only: Annotated[
        bool | None, typer.Option("--published-only/--no-published-only", help=_PUBLISHED_ONLY)
    ] = None,
    acts_for: ActsFor = None,
    no_acting: Annotated[bool, typer.Option("--no-acting", help="Undo --acts-for and --enrol.")] = False,
    enrol: Annotated[bool | None, typer.Option("--enrol/--no-enrol", help=_ENROL)] = None,
) -> None:
    """Raise an analyst's budget, or change their tables or terms.

    A grant to a member of a team raises the whole team's budget. The totals ε and δ cannot be lowered. What
    has been spent stays spent, and the cap does not change.
    """
    from gateway.users import known_tables

    given = {"standing": standing, "published_only": published_only, "acts_for": acts_for, "enrol": enrol}
    terms: dict[str, object] = {name: value for name, value in given.items() if value is not None}
    terms |= {} if quota is None else {"quota": _number("--quota", quota)}
    if no_acting and (acts_for or enrol):
        raise UsageError("--no-acting contradicts --acts-for and --enrol; give one")
    terms |= {"acts_for": None, "enrol": False} if no_acting else {}
    if not (all_tables or terms) and (epsilon, delta, queries, more_queries, tables) == (None,) * 5:
        raise UsageError(
            "nothing to grant",
            hint="Give --more-queries, --epsilon, --delta, --queries, --quota, --tables or --all-tables.",
        )
    if more_queries and (epsilon, queries) != (None, None):
        raise UsageError("--more-queries sets ε and the number of queries; leave out --epsilon and --queries")
    if all_tables and tables is not None:
        raise UsageError("--tables and --all-tables contradict each other; give one")
    with opened(config) as (policy, accountant):
        granted = None if tables is None else known_tables(policy, _names(tables))
        try:
            changes = accountant.admin.grant(
                name,
                epsilon=_number("--epsilon", epsilon),
                delta=_number("--delta", delta),
                queries=queries,
                tables=granted,
                all_tables=all_tables,
                reason=reason,
                more_queries=more_queries,
                terms=terms,
            )
        except ValueError as error:
            raise UsageError(str(error)) from error
        print(plain(f"Changed {name}: {'; '.join(changes)}." if changes else f"{name} already has that."))
        _report(accountant.standing(name))


def _record(standing: Standing) -> dict[str, object]:
    from gateway.formats.answers import budget_json

    return {
        "name": standing.analyst,
        "enabled": standing.enabled,
        "team": standing.team,
        "tables": None if standing.tables is None else sorted(standing.tables),
        "delta_total": float(standing.budget.delta),
        **budget_json(standing),
        **asdict(standing.terms),
        "quota": None if standing.terms.quota is None else float(standing.terms.quota),
    }


def _report(standing: Standing) -> None:
    from accountant.admin import terms_in_words
    from gateway.admin.audit.figures import guarantee_of
    from gateway.policy.model import WEAK_EPSILON

    if standing.terms.published_only:
        print("No budget: this account reads only what is published.")
        return
    budget = standing.budget
    whose = "Budget" if standing.team is None else f"Budget of team {standing.team}"
    left = f"{standing.queries_left} of {budget.queries} queries left"
    left += f" for {standing.period}" * bool(standing.period)
    left += " within the quota" * (standing.terms.own_quota is not None)
    print(f"{whose}: {guarantee_of(budget)}, with {left}.")
    if words := terms_in_words(standing.terms):
        print(f"Terms: {', '.join(words)}.")
    if budget.epsilon > WEAK_EPSILON:
        tell("warning", f"above ε = {WEAK_EPSILON}, the guarantee is very weak")
    if budget.capacity > standing.cap.capacity:
        tell(
            "warning",
            f"this is more than the cap, {guarantee_of(standing.cap)}, which will deny queries first",
        )
    if budget.key_rate < replace(budget, key_rate_limit=None).key_rate / 100:
        tell(
            "warning",
            "the δ for releasing private GROUP BY keys is nearly or wholly spent; raise it too, with --delta",
        )


def _number(option: str, text: str | None) -> Fraction | None:
    if text is None:
        return None
    if not re.fullmatch(r"([0-9]{1,50}\.?[0-9]{0,50}|\.[0-9]{1,50})([eE][-+]?[0-9]{1,3})?", text):
        raise UsageError(f"{option} must be a positive number such as 0.5 or 1e-6, not {text[:100]!r}")
    return Fraction(text)


def _names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    if not names:
        raise UsageError(
            "--tables names no table", hint="Separate the names with commas: --tables people,visits"
        )
    return names
