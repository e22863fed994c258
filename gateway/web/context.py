"""The server's state that every request can reach."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from gateway.server.health import Health
from gateway.server.reloading import ReloadingService
from gateway.server.supervisor import Supervisor
from gateway.server.throttle import Throttle
from gateway.web.sign_ins import SignIns
from gateway.web.workers import Workers


@dataclass(frozen=True, slots=True)
class WebContext:
    service: ReloadingService
    supervisor: Supervisor
    health: Health
    throttle: Throttle  # of failed log-ins, on both ports together
    sql_connections: Callable[[], int]
    sign_ins: SignIns = field(default_factory=SignIns)
    workers: Workers = field(default_factory=Workers)


async def context_of(request: Request) -> WebContext:
    context: WebContext = request.app.state.context
    return context


Shared = Annotated[WebContext, Depends(context_of)]
