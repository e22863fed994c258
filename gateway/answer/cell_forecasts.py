"""What EXPLAIN says of a measure over sealed days."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gateway.answer.explain import Foreseen
from gateway.barrier import Gate, Noise, Span
from gateway.plan.cell_orders import Inventory, Order
from gateway.plan.series import Series
from gateway.queries.statistical import StatisticalQuery
from gateway.util.figures import counted, percent


def forecast(series: Series, inventory: Inventory, orders: Sequence[Order], gate: Gate) -> Foreseen:
    orders = [order for order in orders if order.series.names == series.names]

    def variance(query: StatisticalQuery, span: Span) -> float:
        if cells := inventory.cells(series, query, span):
            return float(sum(cell.release["deviation"] ** 2 for cell in cells))
        bought = [(one, _deviation(it, query)) for it in orders if query in it.queries for one in it.spans]
        within = [pair for pair in bought if span.first <= pair[0].first and pair[0].last <= span.last]
        return sum(deviation**2 for _, deviation in [one for one in within if one[0] == span] or within)

    stored = sum(
        all(inventory.cells(series, query, span) for query in series.queries) for span in series.spans
    )
    lines = [f"Already stored, so free: {stored:,} of {counted(len(series.spans), 'period')}"]
    return Foreseen(
        [*lines, *(_line(order, gate) for order in orders)],
        {
            q: math.sqrt(np.max([variance(q, span) for span in series.spans], initial=0))
            for q in series.queries
        },
    )


def _line(order: Order, gate: Gate) -> str:
    start, budget = f"To measure: {counted(len(order.spans), 'period')}", gate.standing.budget
    if order.month is None:
        return f"{start}, at {percent(order.part)} of the statement's price"
    days = f"every day through {order.month.span.last}"
    if gate.account_state(order.month.account) == "open":
        return f"{start}, free, since an earlier refresh paid for {days}"
    share = budget.total(order.month.account.costs) / budget.capacity
    return f"{start}; {percent(share)} of the budget pays for {days}"


def _deviation(order: Order, query: StatisticalQuery) -> float:
    """Of each of its cells; NaN if that depends on a limit that has to be found."""
    widened = order.queries[query]
    if order.month:
        noise: Noise = order.month.account.noises[list(order.queries).index(query)]
    else:
        noise = order.allocations[order.batch.steps[widened]].noise
    return noise.deviation(widened.declared_sensitivity(noise.norm) or math.nan)
