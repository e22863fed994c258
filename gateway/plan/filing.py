"""Working out an answer's size and data versions for the ledger, before it is drawn. Both are public."""

from __future__ import annotations

import math

from accountant import ANY_VERSION, Filing
from gateway.barrier import MAX_CELLS
from gateway.plan.model import PlanContext, QueryBatch
from gateway.policy.versions import filed
from gateway.queries.objects import Allocation, Query, ValueQuery

_HEADER_BYTES = 1024
_NUMBER_BYTES = 8
_KEY_BYTES = 32  # for one value of a private key. Longer text counts once it is stored


def filing(query: Query, allocation: Allocation, batch: QueryBatch, context: PlanContext) -> Filing:
    """Private keys are reckoned at the most that may pass, since their number is not known yet."""
    if batch.axes is not None:
        cells = math.prod(axis.size for axis in batch.axes)
    else:
        cells = query.group_limit()[0] if isinstance(query, ValueQuery) else MAX_CELLS
    size = _HEADER_BYTES + _NUMBER_BYTES * query.stored_numbers(allocation, cells)
    size += _KEY_BYTES * len(batch.keys) * cells if query is batch.selection else 0
    return Filing(size, versions_of(batch, context))


def versions_of(batch: QueryBatch, context: PlanContext) -> dict[str, str]:
    versions = {table: filed(context.version(table)) for table in sorted(batch.tables)}
    return versions | dict.fromkeys(batch.outlives, ANY_VERSION)
