"""What an analyst asks for. The name comes from the credentials, or from a service account's SET ROLE."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from accountant import Standing
from accountant.accountant import HISTORY_LENGTH
from accountant.scopes import LASTING
from adapters.types import TIMESTAMPTZ
from gateway.formats import pgtypes
from gateway.formats.answers import budget_json, csv_pieces, json_pieces, json_value
from gateway.formats.text import json_text
from gateway.policy.schema import ColumnSchema, Schema, TableSchema, identifying_columns
from gateway.result import Quote, Result
from gateway.service.inputs import as_asked
from gateway.service.statements import visible
from gateway.session import Prepared, Session
from gateway.session.roles import starting_settings
from gateway.web import models, questions
from gateway.web.auth import Analyst, AuthenticatedRoute
from gateway.web.columns import describe
from gateway.web.context import Shared, WebContext
from gateway.web.streams import streamed

router = APIRouter(prefix="/v1", route_class=AuthenticatedRoute, tags=["analysts"])

_KINDS = (
    dict.fromkeys((pgtypes.INT2, pgtypes.INT4, pgtypes.INT8), "number")
    | dict.fromkeys((pgtypes.FLOAT4, pgtypes.FLOAT8, pgtypes.NUMERIC), "number")
    | dict.fromkeys((pgtypes.DATE, pgtypes.TIME, pgtypes.TIMESTAMP, pgtypes.TIMESTAMPTZ), "time")
    | dict.fromkeys((pgtypes.TEXT, pgtypes.NAME, pgtypes.VARCHAR, pgtypes.BPCHAR), "text")
)
_QUERY_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {}}},
    402: {"model": models.Error, "description": "The budget cannot pay for it."},
}


def json_response(value: object) -> Response:
    return Response(json_text(value), media_type="application/json")


@router.post("/query", response_model=models.Answer, responses=_QUERY_RESPONSES)
async def query(
    question: models.Question,
    request: Request,
    analyst: Analyst,
    context: Shared,
    format: Literal["json", "csv"] = "json",
) -> Response:
    """Answer a query, and charge the analyst's budget for it."""

    def work(session: Session) -> Response:
        result, prepared = questions.answer(session, question)
        if format == "csv":
            name = "made-up" if result.made_up else "answer"
            download = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
            return streamed(csv_pieces(result), "text/csv", download)
        details = {"details": _details(result, prepared)} if question.details else {}
        return streamed(json_pieces(result, _standing(context, session.analyst), details), "application/json")

    return await _in_session(request, context, analyst, work)


@router.post("/explain", response_model=models.Quote)
async def explain(question: models.Question, request: Request, analyst: Analyst, context: Shared) -> Response:
    """A query's price and expected margins. It is free, and reads no data."""

    def work(session: Session) -> Response:
        quote = questions.explain(session, question)
        return json_response(_quote(quote, _standing(context, session.analyst)))

    return await _in_session(request, context, analyst, work)


@router.get("/schema", response_model=models.Schema)
def schema(analyst: Analyst, context: Shared) -> Response:
    """The tables that exist for the analyst, with what the policy makes public about their columns."""
    with context.service.current() as service:
        tables = visible(service.schema, service.accountant.standing(analyst).tables)
    return json_response({"tables": [_table(table, tables) for table in tables.values()]})


@router.get("/budget", response_model=models.OwnBudget)
def budget(analyst: Analyst, context: Shared) -> Response:
    """The budget that pays for the analyst: their own, or their team's."""
    standing = _standing(context, analyst)
    more: dict[str, object] = {
        "analyst": analyst,
        "team": standing.team,
        "delta_total": float(standing.budget.delta),
    }
    more |= {"share_left": float(standing.share_left), "period": standing.period}
    more["cap_spent"] = bool(
        context.service.accountant.spent_caps(standing, (), [standing.period or LASTING])
    )
    pace = context.service.accountant.pace(standing.account)
    more |= {
        "runs_out_on": pace.runs_out_on,
        "spent_by_month": {at: float(it) for at, it in pace.shown.items()},
    }
    return json_response(budget_json(standing) | more)


@router.get("/history", response_model=models.History)
def history(
    analyst: Analyst, context: Shared, limit: Annotated[int, Query(ge=1, le=HISTORY_LENGTH)] = 100
) -> Response:
    """The analyst's own latest statements, by whichever way they came."""
    with context.service.current() as service:
        service.flush_log()
        items = service.accountant.history(analyst)[::-1][:limit]
        defaults = starting_settings(service, analyst)
    records = [
        {
            "at": f"{item.time.isoformat(timespec='microseconds')}Z",
            "query": item.sql,
            **as_asked(item, defaults),
            "outcome": item.outcome,
            "share": item.share,
            "epsilon": item.epsilon,
            "notices": item.notices,
            "message": item.message,
        }
        for item in items
    ]
    return json_response({"history": records})


async def _in_session(
    request: Request, context: WebContext, analyst: str, work: Callable[[Session], Response]
) -> Response:
    session = await run_in_threadpool(Session, context.service, analyst)  # it reads the ledger
    limit = context.service.policy.server.max_connections
    return await context.workers.run(request, session, limit, lambda: work(session))


def _standing(context: WebContext, analyst: str) -> Standing:
    return context.service.accountant.standing(analyst)


def _quote(quote: Quote, standing: Standing) -> dict[str, object]:
    return {
        "share": quote.share,
        "epsilon": quote.epsilon,
        "affordable": quote.denial is None,
        "denial": quote.denial,
        "spent_caps": quote.spent_caps,
        "stored": quote.stored,
        "delay": quote.delay,
        "margins": [{"of": label, "margin": margin} for label, margin in quote.margins],
        "confidence": quote.confidence,
        "notes": quote.notes,
        "plan": quote.lines,
        "budget": budget_json(standing),
    }


def _details(result: Result, prepared: Prepared) -> dict[str, object]:
    return {
        "types": [_KINDS.get(column.oid, "other") for column in result.columns],
        **describe(result, prepared),
        "notices": [{"message": n.message, "hint": n.hint, "warning": n.warning} for n in result.notices],
    }


def _table(table: TableSchema, tables: Schema) -> dict[str, object]:
    identifiers = identifying_columns(tables, table)
    return {
        "name": table.name,
        "description": table.description,
        "public": table.public,
        "entity": table.entity,
        "max_rows": table.max_rows,
        "columns": [_column(column, column.name in identifiers) for column in table.columns],
    }


def _column(column: ColumnSchema, identifier: bool) -> dict[str, object]:
    oid = pgtypes.oid_of(column.type)
    return {
        "name": column.name,
        "type": str(TIMESTAMPTZ if column.always_zoned else column.type),
        "description": column.description,
        "identifier": identifier,
        "min": json_value(column.low, oid),
        "max": json_value(column.high, oid),
        "values": None if column.values is None else [json_value(value, oid) for value in column.values],
    }
