"""`gateway query`: statements on one analyst's budget, through the same session as over the wire."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import ConfigOption, report
from gateway.cli.output import Format, tell
from gateway.errors import GatewayError, UsageError

if TYPE_CHECKING:
    from gateway.service import Service
    from gateway.settings import Settings

MAX_INPUT_BYTES = 16 * 2**20


def query(
    sql: Annotated[
        str, typer.Argument(metavar="SQL", help="The query, or - to read it from standard input.")
    ],
    analyst: Annotated[str, typer.Option("--as", metavar="NAME", help="The analyst whose budget pays.")],
    format: Annotated[Format, typer.Option("--format", "-f", help="How to print the answer.")] = Format.TABLE,
    epsilon: Annotated[
        str | None, typer.Option(metavar="E", help="The price: this query's own epsilon.")
    ] = None,
    margin: Annotated[
        str | None, typer.Option(metavar="M", help="Pay the least that keeps counts and sums within M.")
    ] = None,
    population: Annotated[
        bool,
        typer.Option("--population", help="Give margins that hold for the population, not just the data."),
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Run a query on an analyst's budget. It works while a server runs."""
    from gateway.ledger import owner_errors
    from gateway.policy import load_policy
    from gateway.service import Service

    policy = load_policy(config)
    settings = priced_settings(policy.analyst.strict, epsilon, margin)
    if population:
        settings = settings.with_value("population", "on")
    script = _script(sql)
    with Service(policy) as service:
        with owner_errors():
            service.accountant.standing(analyst)
        if count := len(service.warnings):
            tell("warning", f"the owner has {count} warning{'s' * (count > 1)} to read; run `gateway check`")
        try:
            _run(service, analyst, settings, script, format)
        except GatewayError as error:
            report(error, script)
            raise typer.Exit(error.exit_status) from None


def priced_settings(strict: bool, epsilon: str | None, margin: str | None) -> Settings:
    from gateway.settings import Settings

    if epsilon is not None and margin is not None:
        raise UsageError("--epsilon and --margin each set the price; give only one")
    settings = Settings(strict=strict)
    name, text = ("epsilon", epsilon) if margin is None else ("margin", margin)
    if text is None:
        return settings
    try:
        # To SET, an empty text means the default. Here it is more likely an unset shell variable.
        return settings.with_value(name, text.strip() or "?")
    except GatewayError as error:
        raise UsageError(f'invalid value for --{name}: "{text[:60]}"', hint=error.hint) from None


def _script(argument: str) -> str:
    content = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1) if argument == "-" else b""
    if len(content) > MAX_INPUT_BYTES:
        raise UsageError(f"the input is longer than the limit of {MAX_INPUT_BYTES // 2**20} MB")
    try:
        script = (content if argument == "-" else argument.encode()).decode("utf-8-sig")
    except UnicodeError:
        raise UsageError("the query is not UTF-8") from None
    if not script.strip():
        raise UsageError(
            "the query is empty", hint='Try: gateway query "SELECT * FROM gateway.budget" --as NAME'
        )
    return script


def _run(service: Service, analyst: str, settings: Settings, script: str, format: Format) -> None:
    from gateway.cli import answers
    from gateway.ledger import owner_errors
    from gateway.session import Session
    from gateway.terminal import statement_progress

    session = Session(service, analyst)
    session.settings = settings
    shown = False
    replies = iter(session.run(script))
    while True:
        with statement_progress():
            reply = next(replies, None)
        if reply is None:
            return
        if reply.result is None:
            answers.show_notices(reply.notices)
        elif format is Format.JSON:
            with owner_errors():
                answers.show_json(reply.result, service.accountant.standing(analyst))
        else:
            if shown:
                print()
            (answers.show_csv if format is Format.CSV else answers.show_table)(reply.result)
            answers.show_notices(reply.notices)
            shown = True
