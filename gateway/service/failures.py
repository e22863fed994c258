"""Turning what goes wrong into errors that an analyst may see. Details go to the owner's log alone."""

from __future__ import annotations

import logging

from accountant import AnalystDisabled, BudgetExhausted, LedgerError, StorageExhausted, UnknownAnalyst
from accountant.errors import PriceExceeded
from adapters.base import EngineError, Interrupted, SourceChanged, SourceUnavailable, Unsupported
from gateway.errors import (
    AccessRevoked,
    Cancelled,
    Denied,
    GatewayError,
    InternalError,
    Refused,
    TimedOut,
    TooComplex,
    TooDear,
    interruption,
)
from gateway.util.figures import percent

log = logging.getLogger("gateway")

_RETRY = (
    "Send the same statement again: what was charged stays paid for. "
    "If some of its values were stored and the data is loaded again first, it may be charged anew."
)
_SPENT = "Its charge is spent. Under private timing, sending it again is a new charge."
_FULL = (
    "A scan that needs more memory than the gateway has also ends in a time-out, and the gateway's log then "
    "says so. Read fewer rows: repeated time-outs can disable your account."
)


def for_analyst(error: Exception, *, charged: bool = False, is_timed: bool = False) -> GatewayError:
    retry = (_SPENT if is_timed else _RETRY) if charged else None
    match error:
        case Refused() if charged:  # by what was released, such as the number of rows
            error.hint = f"{error.hint or ''} What was paid for is stored, and free to use again.".strip()
            return error
        case GatewayError():
            return error
        case PriceExceeded():
            message = f"this would cost {percent(error.share)} of the budget, which is more than max_share"
            hint = "Its price rose while it ran. What it paid until then stays paid for. " * charged
            return TooDear(message, hint=f"{hint}Check its price again.")
        case StorageExhausted():
            hint = (
                "Ask for fewer groups. Queries that you have already asked stay free. "
                "The data's owner can raise analyst.storage, or run `gateway ledger prune`."
            )
            return Denied(str(error), hint=hint)
        case BudgetExhausted():
            hint = (
                "If some budget is left, try a lower gateway.epsilon or a wider gateway.margin. "
                "Queries that you have already asked stay free. The data's owner decides on budgets."
            )
            return Denied(str(error), hint=hint)
        case UnknownAnalyst() | AnalystDisabled():
            return AccessRevoked(str(error))
        case LedgerError():
            log.error("%s: %s", error, error.detail)
            return GatewayError(f"{error}, so nothing was released", hint=retry or "Try again later.")
        case Interrupted():
            is_maybe_full = error.timed_out and charged and is_timed
            return interruption(
                timed_out=error.timed_out, hint=f"{retry} {_FULL}" if is_maybe_full else retry
            )
        case Unsupported():
            return Refused(str(error), hint=error.hint)
        case SourceUnavailable():
            log.error("%s", error)
            return GatewayError(
                "the database with the data cannot be reached", hint=retry or "Try again later."
            )
        case SourceChanged():
            log.error("the source has changed: %s", error)
            hint = "Its owner must check the policy and restart the gateway, whose log has the reason."
            return GatewayError("the database's tables no longer match the policy", hint=hint)
        case EngineError() if not charged:
            log.warning("the engine rejected a statement: %s", error)
            return Refused("the database cannot run this statement", hint="The gateway's log has the reason.")
        case EngineError():
            log.error("the engine failed: %s", error)
            return GatewayError("the database failed while running this statement", hint=retry)
        case RecursionError():
            return TooComplex("the statement is nested too deeply", hint="Split it up, or simplify it.")
    log.error("internal error", exc_info=error)
    return InternalError("internal error", hint="The gateway's log has the details.")


def outcome_of(error: GatewayError) -> str | None:
    """How the log names it; None for what the accountant logs itself, or cannot."""
    if isinstance(error, Denied | AccessRevoked):
        return None
    if isinstance(error, Cancelled):
        return "timed_out" if isinstance(error, TimedOut) else "cancelled"
    return "refused" if isinstance(error, Refused) else "failed"
