"""Making one publication: first its price and margins, which are free, and then its charge and its draw."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, replace
from datetime import date
from fractions import Fraction
from typing import Literal, cast

from accountant import Accountant, Budget, BudgetExhausted, Filing, Gaussian, Request
from accountant.publications import Publisher
from adapters.base import Control, SourceChanged, SourceUnavailable
from adapters.tree import Scan
from gateway.admin.publish.order import Order
from gateway.admin.publish.workload import Workload, workload_of
from gateway.answer.published.shelf import prefix_of
from gateway.barrier import LOST, Barrier, Days
from gateway.caller import utc_now
from gateway.errors import Denied, GatewayError, UsageError
from gateway.ledger import open_accountant, owner_errors
from gateway.models.publication import Names
from gateway.plan.days import days_read, sealed
from gateway.policy import Policy
from gateway.policy.fields import Mistake, suggestion
from gateway.policy.model import PublishPolicy
from gateway.policy.versions import filed, table_version, version_of


@dataclass(frozen=True, slots=True)
class Report:
    """All of it follows from the policy and the ledger."""

    table: str
    workload: Workload
    deviations: dict[Names, float]  # of a cell of each marginal, and of the total
    epsilon: Fraction
    share: Fraction  # of the cap, that it costs
    periods: tuple[str, ...]  # where budgets renew, those whose caps each pay that
    max_rows: int
    through: date | None
    replaces: bool  # an earlier publication of this version
    outcome: Literal["published", "unchanged", "dry run"]


def publish(
    policy: Policy,
    table: str,
    epsilon: Fraction,
    *,
    max_rows: int | None = None,
    dry_run: bool = False,
    reason: str | None = None,
) -> Report:
    _require_section(policy, table)  # before the data is loaded
    with open_accountant(policy) as accountant, closing(Barrier(policy, accountant)) as barrier:
        return Publishing(policy, barrier, accountant).publish(table, epsilon, max_rows, dry_run, reason)


def _require_section(policy: Policy, table: str) -> None:
    if table not in policy.tables:
        raise UsageError(f'the policy has no table "{table[:100]}"{suggestion(table, policy.tables)}')
    if policy.tables[table].public:
        raise UsageError(f'"{table}" is public, so analysts can read all of it already')
    if policy.tables[table].publish is None:
        raise UsageError(
            f'the policy names nothing of "{table}" to publish',
            hint=f'List its columns under [tables.{table}.publish], as in columns = ["a", "b"].',
        )


@dataclass(frozen=True, slots=True)
class Publishing:
    policy: Policy
    barrier: Barrier
    accountant: Accountant

    def publish(
        self,
        table: str,
        epsilon: Fraction,
        max_rows: int | None = None,
        dry_run: bool = False,
        reason: str | None = None,
    ) -> Report:
        """The same call again is free: it finds the publication, or finishes one that was paid for."""
        try:
            with owner_errors():
                try:
                    return self._publish(table, epsilon, max_rows, dry_run, reason)
                except BudgetExhausted as denial:
                    hint = "Give a smaller --epsilon. `gateway audit summary` shows what is left."
                    raise Denied(_denial(denial), hint=hint) from None
        except Mistake as mistake:
            raise self.policy.error(mistake) from None
        except (SourceUnavailable, SourceChanged) as error:
            raise GatewayError(
                str(error), hint="Run the same command again: it is not charged twice."
            ) from error

    def _publish(
        self, table: str, epsilon: Fraction, max_rows: int | None, dry_run: bool, reason: str | None
    ) -> Report:
        publisher = Publisher(self.accountant, table)
        standing = publisher.standing("")
        cost = _cost(standing.cap, epsilon)
        order = self._order(table, cost, self._max_rows(table, max_rows))
        with publisher.shelf(standing.account) as shelf:
            earlier = shelf.heads(shelf.keys(prefix_of(order.version)), len(LOST))
        kept = [key for key, (_, head) in earlier.items() if head != LOST]
        is_done = bool(kept) and kept[-1].endswith(order.name)
        if not (is_done or dry_run):
            # The key is the same until an answer is stored under it, so a second try is not a second charge.
            self._release(order, f"{prefix_of(order.version)}{len(earlier)}/{order.name}", publisher, reason)
        return Report(
            table,
            order.workload,
            order.deviations,
            epsilon,
            standing.cap.price(cost) / standing.cap.capacity,
            order.days.scope.periods,
            order.max_rows,
            order.through,
            bool(kept) and not is_done,
            "unchanged" if is_done else "dry run" if dry_run else "published",
        )

    def _order(self, table: str, cost: Gaussian, max_rows: int) -> Order:
        policy, now = self.policy, utc_now()
        seal = self.barrier.seal(now) if policy.grows(table) else None
        schema = sealed(self.barrier.schema, seal)
        days = days_read(Scan(table, ()), schema, seal, policy.budget.renew) if seal else Days()
        if any(span.first > span.last for _, span in days.spans):
            raise UsageError(f'no day of "{table}" is sealed yet')
        workload = workload_of(schema, table, cast(PublishPolicy, policy.tables[table].publish))
        fingerprint = policy.fingerprint(table, self.barrier.encodings)
        version = table_version(version_of(policy, table, now), fingerprint)
        return Order(table, version, workload, cost, max_rows, days, seal)

    def _release(self, order: Order, key: str, publisher: Publisher, reason: str | None) -> None:
        table, marginals = order.table, order.workload.marginals
        canonical = f"marginals {'; '.join(map(', '.join, marginals))} OF {table}"
        request = Request(f"gateway publish {table}", canonical, "gaussian", (table,))
        filing = Filing(0, {table: filed(order.version)})
        with self.barrier.under(publisher).gate(publisher.standing(""), Control()) as gate:
            gate.check(order.residuals.rows, order.days)
            publisher.open_account(reason)
            gate.charge(
                {key: [order.cost]},
                request,
                {key: order.exposure},
                filings={key: filing},
                days={key: order.days},
            )
            gate.release({key: order.strategy()})
            publisher.record("", request, "answered", receipt=gate.receipts[-1])

    def _max_rows(self, table: str, chosen: int | None) -> int:
        schema = self.barrier.schema[table]
        if (rows := 1 if schema.one_row_per_unit else chosen or schema.max_rows) is None:
            raise UsageError(
                f'nothing limits the rows of one person in "{table}"',
                hint="Give --max-rows, or declare max_rows in the policy. The noise grows in step with it.",
            )
        return rows


def _cost(cap: Budget, epsilon: Fraction) -> Gaussian:
    if not cap.supports_gaussian:
        raise UsageError(
            f"a publication has Gaussian noise, which the {cap.rule} composition rule cannot charge",
            hint='It needs composition = "gaussian" or "zcdp".',
        )
    if epsilon > cap.epsilon:
        raise Denied(f"ε = {float(epsilon):g} is more than the cap's {float(cap.epsilon):g}")
    return cap.gaussian_for(replace(cap, epsilon=epsilon).capacity)


def _denial(denial: BudgetExhausted) -> str:
    when = f" for {', '.join(denial.periods)}" if denial.periods else ""
    return f"this publication costs more than is left of the cap{when}, or of a cap on its table"
