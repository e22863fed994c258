"""What a front end needs of the gateway. `Service` gives it, and so does `ReloadingService`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from gateway.errors import Refused

if TYPE_CHECKING:
    from accountant import Accountant
    from adapters.types import Value
    from gateway.caller import Caller
    from gateway.policy import Policy
    from gateway.result import Result
    from gateway.service.statements import PreparedQuery


class Serving(Protocol):
    @property
    def policy(self) -> Policy: ...

    @property
    def accountant(self) -> Accountant: ...

    def check_access(self, analyst: str) -> None: ...

    def prepare(self, sql: str, caller: Caller, parameter_oids: Sequence[int] = ()) -> PreparedQuery: ...

    def run(self, sql: str, caller: Caller) -> Result: ...

    def execute(self, query: PreparedQuery, parameters: Sequence[Value], caller: Caller) -> Result: ...


def bound_again(service: Serving, query: PreparedQuery, caller: Caller) -> PreparedQuery:
    """The statement, prepared again under this service's policy. The service's cache makes that cheap."""
    bound = service.prepare(query.sql, query.author(caller), query.declared_oids)
    if (bound.columns, bound.parameter_oids) != (query.columns, query.parameter_oids):
        raise Refused(
            "cached plan must not change result type",  # drivers know PostgreSQL's words
            hint="The policy or your access has changed since it was prepared. Prepare it again.",
        )
    return bound
