"""What an owner's account reads: everyone's spending, and the log. Nothing here changes anything."""

from __future__ import annotations

import threading
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from accountant import Accountant
from accountant.log import OUTCOMES, read_log
from accountant.records import is_analyst_name
from gateway.admin.audit.entries import as_record
from gateway.admin.audit.report import as_figures, gather
from gateway.service.inputs import as_asked
from gateway.web.analysts import json_response
from gateway.web.auth import AuthenticatedRoute, require_owner
from gateway.web.context import Shared, WebContext
from gateway.web.problems import Problem

router = APIRouter(
    prefix="/v1/owner", route_class=AuthenticatedRoute, dependencies=[Depends(require_owner)], tags=["owners"]
)

_one_report_at_a_time = threading.Lock()  # each reads the whole log


@router.get("/spending")
def spending(context: Shared) -> Response:
    """The figures of `gateway audit report --format json`, with the span of time that they cover."""
    with _one_report_at_a_time:
        report = gather(_flushed(context), policy=context.service.policy)
    return json_response(as_figures(report) | {"start": report.start, "end": report.end})


@router.get("/log")
def log(
    context: Shared,
    analyst: str | None = None,
    outcome: Annotated[str | None, Query(description=f"One of {', '.join(OUTCOMES)}.")] = None,
    before: Annotated[int | None, Query(description="The `next` of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """A page of the log, newest first, with the fields of `gateway audit log --format json`."""
    if outcome is not None and outcome not in OUTCOMES:
        raise Problem(400, f"outcome: it must be one of {', '.join(OUTCOMES)}")
    if analyst is not None and not is_analyst_name(analyst):
        raise Problem(400, "analyst: that cannot be a name")
    items = read_log(
        _flushed(context).book, analyst=analyst, outcomes=[outcome] if outcome else (), newest_first=True
    )
    page = list(islice((item for item in items if before is None or item.seq < before), limit + 1))
    following = page[limit - 1].seq if len(page) > limit else None
    defaults = context.service.policy.analyst.settings
    entries = [as_record(item) | as_asked(item, defaults) for item in page[:limit]]
    return json_response({"entries": entries, "next": following})


@router.get("/analysts")
def analysts(context: Shared) -> list[str]:
    """The name of every analyst, past and present."""
    with context.service.current() as service, service.accountant.book.read() as page:
        return sorted(page.analysts())


def _flushed(context: WebContext) -> Accountant:
    with context.service.current() as service:
        service.flush_log()
    return context.service.accountant
