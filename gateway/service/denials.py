"""The denial that a quote foresees. The charge alone decides."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction

from accountant import Accountant
from accountant.records import CAP
from gateway.result import Quote
from gateway.service.job import Job
from gateway.sql.views import script_of
from gateway.util.figures import percent

_ABOUT = Fraction(999, 1000)  # noise is rounded, so the default price is a little under its share


def with_denial(quote: Quote, job: Job, accountant: Accountant) -> Quote:
    """Of a cap it tells one thing: whether that can still pay for a query at the default price."""
    if not quote.share:
        return quote
    standing, denial = job.standing, None
    left = standing.share_left if quote.share_left is None else quote.share_left
    caps = tuple(accountant.spent_caps(standing, job.request.tables, quote.periods))
    if quote.share > left:
        denial = f"this query costs {percent(quote.share)} of your budget, and {percent(left)} is left"
    elif caps and quote.share * standing.budget.queries >= _ABOUT:
        whose = "the overall privacy budget" if caps[0] == CAP else f"the budget of the data set {caps[0]}"
        denial = f"{whose}, which all analysts share, is exhausted"
    if denial and job.caller.checks_price:
        sql = job.query.sql.removeprefix("EXPLAIN ")
        asked = replace(job.request, sql=script_of(job.query.views, sql, job.zones.session))
        accountant.record_denial(standing.analyst, asked, f"stopped at the price check: {denial}")
    return replace(quote, denial=denial, spent_caps=caps)
