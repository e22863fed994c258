"""`gateway learn`: release each rule's loss in each period, then follow the best rule."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, cast

import typer

from gateway.cli.analyst import PayerOption, priced_settings, session_for, standing_of
from gateway.cli.common import ConfigOption, FormatOption
from gateway.cli.output import Format
from gateway.errors import Refused, UsageError

if TYPE_CHECKING:
    from gateway.result import Result

MAX_RULES = 50
_RULE = re.compile(r"\s*(\w[\w.-]{0,59})\s*=(.*)", re.DOTALL)
_RESERVED = ("period", "pick", "regret")  # the other columns of the output


class LearnerName(StrEnum):
    HEDGE = "hedge"
    EXPONENTIAL = "exponential"
    EXP3 = "exp3"
    TSALLIS = "tsallis"
    LOG_BARRIER = "log-barrier"
    CLIPPED_EXP4 = "clipped-exp4"
    LEADER = "leader"


def learn(
    source: Annotated[str, typer.Option("--from", metavar="TABLE", help="The table or join to read.")],
    period: Annotated[
        str, typer.Option(metavar="SQL", help="The column or expression that orders the rounds.")
    ],
    rule: Annotated[
        list[str], typer.Option(metavar="NAME=SQL", help="A rule and its loss on one row. Give two or more.")
    ],
    analyst: PayerOption,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="Use only the rows that meet this condition.")
    ] = None,
    max_loss: Annotated[
        float | None,
        typer.Option(metavar="B", help="Clamp each row's loss to between 0 and B, for less noise."),
    ] = None,
    learner: Annotated[
        LearnerName, typer.Option(help="The algorithm that picks a rule in each period.")
    ] = LearnerName.HEDGE,
    format: FormatOption = Format.TABLE,
    epsilon: Annotated[
        str | None, typer.Option(metavar="E", help="Pay this ε for all the losses together.")
    ] = None,
    margin: Annotated[
        str | None,
        typer.Option(metavar="M", help="Pay the least that keeps the noise of each loss within ±M."),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Learn which of several rules is best, from their noisy losses."""
    from gateway.cli import picks
    from gateway.learning.rules import choose
    from gateway.policy import load_policy
    from gateway.service import Service

    rules = _named(rule)
    sql = loss_query(source, period, rules, where, max_loss)
    policy = load_policy(config)
    settings = priced_settings(policy.analyst.settings, epsilon, margin)
    with Service(policy) as service:
        with session_for(service, analyst, settings, sql) as session:
            (reply,) = session.run(sql)
        standing = standing_of(service, analyst)
    losses = picks.usable(cast("Result", reply.result))
    choice = choose(learner, [row[1:] for row in losses.rows])
    picks.show(losses, list(rules), learner, choice, format, standing)


def _named(arguments: Sequence[str]) -> dict[str, str]:
    if not 2 <= len(arguments) <= MAX_RULES:
        raise UsageError(f"give from 2 to {MAX_RULES} rules, each with its own --rule")
    rules: dict[str, str] = {}
    for argument in arguments:
        if not (found := _RULE.fullmatch(argument)):
            raise UsageError(
                f'--rule "{argument[:60]}" does not start with a name',
                hint='Write it as in --rule "three=abs(visits - 3)".',
            )
        if found[1] in rules or found[1] in _RESERVED:
            raise UsageError(f'the name "{found[1]}" is taken, so the rule needs another')
        rules[found[1]] = found[2]
    return rules


def loss_query(
    source: str, period: str, rules: Mapping[str, str], where: str | None, max_loss: float | None
) -> str:
    """One query for all the losses, over the rows on which every rule has one."""
    if max_loss is not None and not 0 < max_loss < math.inf:
        raise UsageError(f"--max-loss must be a positive number, not {max_loss:g}")
    losses = [f"({_fragment(f'--rule {name}', loss)})" for name, loss in rules.items()]
    conditions = [f"{loss} IS NOT NULL" for loss in losses]
    if where is not None:
        conditions.append(f"({_fragment('--where', where)})")
    if max_loss is not None:
        losses = [f"least(greatest({loss}, 0), {max_loss:.15g})" for loss in losses]
    return "\n".join(
        [
            f"SELECT ({_fragment('--period', period)}) AS period",
            *(f', sum({loss}) AS "{name}"' for name, loss in zip(rules, losses, strict=True)),
            f"FROM {_fragment('--from', source)}",
            "WHERE " + "\nAND ".join(conditions),
            "GROUP BY 1 ORDER BY 1",
        ]
    )


def _fragment(option: str, text: str) -> str:
    """A piece of SQL that stays within its own place in the query."""
    from sqlglot import TokenType

    from gateway.sql.syntax.tokens import tokenize

    try:
        kinds = [token.token_type for token in tokenize(text)]
    except Refused as error:
        raise UsageError(f"{option}: {error.message}") from None
    if not kinds:
        raise UsageError(f"{option} is empty")
    depth = 0
    for kind in kinds:
        depth += (kind is TokenType.L_PAREN) - (kind is TokenType.R_PAREN)
        if kind is TokenType.SEMICOLON:
            raise UsageError(f"{option} must not hold a semicolon")
        if depth < 0:
            break
    if depth:
        raise UsageError(f"{option} has unbalanced parentheses")
    return f"{text}\n" if "--" in text else text  # a comment runs to the end of its line
