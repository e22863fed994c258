"""`gateway query`: statements on one analyst's budget, through the same session as over the wire."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.analyst import PayerOption, priced_settings, session_for, standing_of
from gateway.cli.common import ConfigOption, FormatOption
from gateway.cli.output import Format
from gateway.errors import UsageError
from gateway.util import progress

if TYPE_CHECKING:
    from gateway.service import Service
    from gateway.session import Session

MAX_INPUT_BYTES = 16 * 2**20


def query(
    sql: Annotated[
        str, typer.Argument(metavar="SQL", help="The query, or - to read it from standard input.")
    ],
    analyst: PayerOption,
    format: FormatOption = Format.TABLE,
    epsilon: Annotated[
        str | None, typer.Option(metavar="E", help="Pay this ε for the query, in place of the default price.")
    ] = None,
    margin: Annotated[
        str | None,
        typer.Option(metavar="M", help="Pay the least that keeps the noise of counts and sums within ±M."),
    ] = None,
    population: Annotated[
        bool,
        typer.Option(
            "--population", help="Give margins that hold for the population from which the data was sampled."
        ),
    ] = False,
    sampling: Annotated[
        bool,
        typer.Option(
            "--sampling", help="Add sampling error to the margins, for a question fixed in advance."
        ),
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Run a query on an analyst's budget.

    The query runs as if the analyst had sent it to the server, and may run while a server does. A script is
    charged and printed statement by statement, and stops at the first error. Give other settings in a hint,
    or in a SET before the query.

    The table format shows each noisy value as `value ± margin`, rounded, or as `value ± ?` if it has no
    margin. CSV has the unrounded values alone, so select margin(...) to get margins as columns. Both
    formats send notices to standard error. JSON has one object for each result, with its margins and
    notices. Errors go to standard error in every format.
    """
    from gateway.policy import load_policy
    from gateway.service import Service

    policy = load_policy(config)
    settings = priced_settings(policy.analyst.settings, epsilon, margin)
    if population:
        settings = settings.with_value("population", "on")
    if sampling:
        settings = settings.with_value("sampling", "on")
    script = _script(sql)
    with Service(policy) as service, session_for(service, analyst, settings, script) as session:
        _run(service, session, script, format)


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


def _run(service: Service, session: Session, script: str, format: Format) -> None:
    from gateway.cli import answers

    shown = False
    replies = iter(session.run(script))
    while True:
        with progress.shown():
            reply = next(replies, None)
        if reply is None:
            return
        if reply.result is None:
            answers.show_notices(reply.notices)
        elif format is Format.JSON:
            answers.show_json(reply.result, standing_of(service, session.analyst))
        else:
            if shown:
                print()
            (answers.show_csv if format is Format.CSV else answers.show_table)(reply.result)
            answers.show_notices(reply.notices)
            shown = True
