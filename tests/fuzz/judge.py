"""What no statement may do: fail inside the gateway, hang, or be charged and not answered."""

import logging
import os
import re
import traceback
from contextlib import contextmanager
from dataclasses import dataclass, replace

from adapters.base import Control
from gateway.caller import Caller
from gateway.errors import GatewayError
from gateway.settings import Settings

PATIENCE = 60  # seconds
_TOKEN = re.compile(r"'[^']*'|\$?\w+(?:\.\w+)?|::|[<>=]+|/\*\+|\*/|\S")


@dataclass(frozen=True)
class Verdict:
    outcome: str  # "answered", "free", or a SQLSTATE
    fault: str | None = None  # the same for two statements that fail in one way
    detail: str = ""


def seeds(count):
    """FUZZ_FACTOR=100 makes a long run, and FUZZ_SEED another one."""
    first = int(os.environ.get("FUZZ_SEED", 0)) * 10**9
    return range(first, first + count * int(os.environ.get("FUZZ_FACTOR", 1)))


def judge(analyst, statement):
    settings = Settings()
    for name, value in statement.settings:
        settings = settings.with_value(name, value)
    service, caller = analyst.service, Caller(analyst.name, settings, Control(PATIENCE))
    before = analyst.spent
    with _owners_log() as log:
        try:
            query = service.prepare(statement.sql, caller)
            result = service.execute(query, statement.parameters[: len(query.parameter_oids)], caller)
        except GatewayError as error:
            return _of_error(error, log, charged=analyst.spent != before)
    if any(len(row) != len(query.columns) for row in result.rows):
        return Verdict("answered", "the rows do not fit the columns")
    return Verdict("free" if analyst.spent == before else "answered")


def _of_error(error, log, *, charged):
    # How many rows or groups there are is known only afterwards.
    charged &= not (error.sqlstate == "54000" and re.search(r"result has|groups", error.message))
    charged &= not (error.sqlstate == "21000" and "stored" in (error.hint or ""))
    if not (charged or log or error.sqlstate[:2] in ("XX", "57", "58")):
        return Verdict(error.sqlstate, detail=error.message)
    cause, detail = log[-1].getMessage() if log else error.message, ""
    if log and log[-1].exc_info:
        raised = log[-1].exc_info[1]
        place = traceback.extract_tb(raised.__traceback__)[-1]
        cause, detail = (
            f"{type(raised).__name__} in {place.name}",
            "".join(traceback.format_exception(raised)),
        )
    kind = re.sub(r'"[^"]*"|[-\d.]+', "_", cause.splitlines()[0])[:90]
    return Verdict(error.sqlstate, f"{'charged, then ' * charged}{error.sqlstate} {kind}", detail or cause)


@contextmanager
def _owners_log():
    records, handler = [], logging.Handler(logging.WARNING)
    handler.emit = records.append
    logging.getLogger("gateway").addHandler(handler)
    try:
        yield records
    finally:
        logging.getLogger("gateway").removeHandler(handler)


def shortened(statement, still_fails, tries=300):
    """The statement without the runs of tokens that its failure does not need."""
    tokens = _TOKEN.findall(statement.sql)
    for start in range(len(tokens) - 1, -1, -1):
        for end in _ends(tokens, start):
            shorter = replace(statement, sql=" ".join(tokens[:start] + tokens[end:]))
            if (tries := tries - 1) >= 0 and still_fails(shorter):
                statement, tokens = shorter, tokens[:start] + tokens[end:]
                break
    return statement


def _ends(tokens, start):
    """Where a clause or an item that starts here could end, furthest first."""
    breaks = re.compile(
        r",|\)|FROM|WHERE|GROUP|HAVING|ORDER|LIMIT|AND|OR|FILTER|UNION|EXCEPT|INTERSECT|LEFT|RIGHT|FULL|CROSS|JOIN"
    )
    if start >= len(tokens) or tokens[start] in (")", "FROM") or not breaks.fullmatch(tokens[start]):
        return []
    depth, ends = 0, []
    for place, token in enumerate([*tokens, ")"][start + 1 :], start + 1):
        if depth == 0 and (breaks.fullmatch(token) or token == "AS"):
            ends.append(place)
        depth += (token == "(") - (token == ")")
        if depth < 0:
            break
    return ends[:3][::-1]
