"""What every request can reach."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from gateway.reloading import ReloadingService
from gateway.supervisor import Supervisor
from gateway.web.sign_ins import SignIns
from gateway.web.workers import Workers
from gateway.wire.server import Server


@dataclass(frozen=True, slots=True)
class Context:
    service: ReloadingService
    wire: Server
    supervisor: Supervisor
    sign_ins: SignIns = field(default_factory=SignIns)
    workers: Workers = field(default_factory=Workers)


async def context_of(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Shared = Annotated[Context, Depends(context_of)]
