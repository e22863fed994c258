"""The real service with real noise, on ledgers that are thrown away. Its answers are not private."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time
from fractions import Fraction
from itertools import count
from pathlib import Path

from accountant import Accountant, Budget, LedgerMissing, Terms
from adapters.base import Control
from adapters.tree import Relation
from gateway.admin.check.script import Question
from gateway.answer.published.shelf import Publications
from gateway.caller import Caller, utc_now
from gateway.errors import Denied
from gateway.ledger import calendar_of, cap_of, owner_errors, owner_ledger
from gateway.plan.days import sealed
from gateway.plan.model import Plan, PlanContext
from gateway.plan.planner import plan
from gateway.policy import Policy
from gateway.policy.calendar import DAY, Seal, last_complete_day, local_now
from gateway.result import Result
from gateway.service import Service
from gateway.service.zones import Zones
from gateway.users import analyst_budget
from gateway.workbench.public import PublicEngine


@dataclass(frozen=True, slots=True)
class Asker:
    """Whose place the rehearsal takes."""

    name: str | None  # None: a new analyst
    budget: Budget
    tables: frozenset[str] | None = None
    share_left: Fraction = Fraction(1)
    shares_left: Mapping[str | None, float] = field(default_factory=dict)  # by period, if not 1
    terms: Terms = field(default_factory=Terms)


@dataclass(frozen=True, slots=True)
class Answer:
    result: Result
    share: Fraction  # of the budget


def find_asker(policy: Policy, name: str | None) -> Asker:
    if name is None:
        return Asker(None, analyst_budget(policy))
    with owner_ledger(policy) as accountant:
        found, balances = accountant.standing(name), accountant.standings(name)
    budget = analyst_budget(policy, found.budget.epsilon, found.budget.delta, found.budget.queries)
    left = {it.period: float(it.share_left) for it in balances}
    return Asker(name, budget, found.tables, found.share_left, left, Terms(standing=found.terms.standing))


def moment_on(policy: Policy, day: date | None) -> datetime:
    """When the statements are asked, in UTC. By default that is now, or the day after a stated seal."""
    if day is None and policy.sealed_through:
        day = policy.sealed_through + DAY
    if day is None:
        return utc_now()
    noon = datetime.combine(day, time(12 * policy.is_sealed))  # by when most days are sealed
    return noon - (local_now(policy, noon) - noon)


class Rehearsal(Service):
    """It loads the data once. After each `start_afresh`, nothing is spent and nothing is stored."""

    def __init__(self, policy: Policy, asker: Asker, folder: Path) -> None:
        self.asker, self._folder, self._numbers = asker, folder, count()
        self._encodings, self._loads_daily = _kept_encodings(policy), False
        server = policy.server.model_copy(update={"pad_seconds": 0, "statements_per_second": 10**9})
        self.policy = replace(policy, server=server, caps={})
        self._budgets = asker.budget, cap_of(policy)
        self._new_ledger().close()
        super().__init__(replace(self.policy, ledger=str(self._ledger)))

    def close(self) -> None:
        self.accountant.close()
        super().close()

    def start_afresh(self, budget: Budget | None = None) -> None:
        """With a `budget`, that is the asker's and the cap."""
        self._budgets = (budget, budget) if budget else (self.asker.budget, cap_of(self.policy))
        self._renew()

    def ask(self, question: Question) -> Answer:
        """Where the budget runs out a new one begins, so that every statement gets its price."""
        try:
            result, paid = self.answer(question)
        except Denied:
            if not any(self._spent().values()):
                raise
            self._renew()
            return self.ask(question)
        return Answer(result, max(paid.values(), default=Fraction(0)) / self._budgets[0].capacity)

    def answer(self, question: Question) -> tuple[Result, dict[str | None, Fraction]]:
        """With what it took from each balance, by period, in the rule's currency."""
        before = self._spent()
        result = self.execute(question.query, question.parameters, self._caller(question))
        paid = {period: amount - before.get(period, 0) for period, amount in self._spent().items()}
        return result, {period: amount for period, amount in paid.items() if amount}

    def _spent(self) -> dict[str | None, Fraction]:
        return {
            it.period: it.share_spent * it.budget.capacity for it in self.accountant.standings(self.analyst)
        }

    def seal(self, now: datetime) -> Seal | None:
        """As it stood, or will stand, at that moment. Only `loading_daily` takes it past the real one."""
        if not (real := super().seal(utc_now())):
            return None
        policy = self.policy
        then = (
            local_now(policy, now).date() - DAY if policy.sealed_through else last_complete_day(policy, now)
        )
        return Seal(then if self._loads_daily else min(then, real.through))

    @contextmanager
    def loading_daily(self) -> Iterator[None]:
        """Each day brings a new seal, or in a policy that knows no calendar, a new version."""
        policy, self._loads_daily = self.policy, True
        self.policy = replace(policy, refresh=policy.refresh or (None if policy.is_sealed else "daily"))
        try:
            yield
        finally:
            self.policy, self._loads_daily = policy, False

    def tree(self, question: Question) -> Relation:
        """The statement as the planner gets it."""
        caller = self._caller(question)
        public = PublicEngine(self._workbench, caller.control)
        return self._resolved(question.body, question.parameters, caller, public, self.seal(caller.now))

    def plan(self, question: Question) -> Plan:
        caller, seal = self._caller(question), self.seal(question.now)
        zones = Zones.of(self.policy, caller)
        context = PlanContext(
            sealed(self.schema, seal),
            question.settings,
            *self._budgets,
            self.versions(caller),
            PublicEngine(self._workbench, caller.control).rows,
            seal=seal,
            renew=self.policy.budget.renew,
            zones=(zones.session, zones.policy),
        )
        return plan(self.tree(question), context)

    def _caller(self, question: Question) -> Caller:
        views = {view.name: view for view in question.query.views}
        return Caller(
            self.analyst,
            question.settings,
            Control(question.seconds),
            question.now,
            variables=question.variables,
            views=views,
        )

    def _renew(self) -> None:
        self.accountant.close()
        shutil.rmtree(self._ledger.parent)
        self.accountant = self._new_ledger()
        self._barrier = self._barrier.under(self.accountant)
        self._publications = Publications(self.policy, self.accountant)

    def _new_ledger(self) -> Accountant:
        self.analyst = f"rehearsal{next(self._numbers)}"  # the service remembers results by account
        self._ledger = self._folder / self.analyst / "ledger.db"
        self._ledger.parent.mkdir()
        budget, cap = self._budgets
        with owner_errors():
            accountant = Accountant.create(self._ledger, cap, self.policy.protection())
            accountant.admin.pin_new(self.policy.protection(), calendar_of(self.policy))
            accountant.admin.keep_encodings(self._encodings)
            accountant.admin.add_analyst(
                self.analyst, budget, tables=self.asker.tables, terms=self.asker.terms
            )
        return accountant


def _kept_encodings(policy: Policy) -> dict[str, str]:
    """Those of the real ledger, by which a server would read the files."""
    if all(table.read.encoding or not table.file for table in policy.tables.values()):
        return {}
    with owner_errors():
        try:
            with Accountant.open(policy.ledger) as accountant:
                return accountant.admin.encodings()
        except LedgerMissing:
            return {}
