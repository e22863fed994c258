"""The gateway without its front ends: a policy's data, ledger and workbench. Every method is thread-safe."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from typing import Any, Self

from accountant import Accountant, AnalystDisabled, LedgerError, Receipt, Request, Standing
from adapters import build
from adapters.base import EngineError, OutOfMemory, obeying
from adapters.scratch import Scratch
from adapters.tree import ONE_ROW, Data, Expr, Project, Relation, Rows, Scan
from adapters.types import Value
from adapters.walk import N, rewrite
from gateway.answer import road
from gateway.answer.common import CommonWork, CommonWorks
from gateway.answer.delays import with_cuts_told
from gateway.answer.flights import Flights, Overran, Ticket, scan_places
from gateway.answer.made_up import MadeUp, made_up
from gateway.answer.published.route import plan_with
from gateway.answer.published.shelf import Publications
from gateway.answer.road import Outcome
from gateway.answer.route import PlannedStatement
from gateway.barrier import Barrier
from gateway.caller import Caller
from gateway.catalog import Catalog
from gateway.errors import Forbidden, InvalidSql, Refused
from gateway.ledger import open_accountant
from gateway.memory import result_bytes
from gateway.models.made_up.coded import CodedTable
from gateway.models.made_up.store import MadeUpStore
from gateway.models.publication import Publication
from gateway.own_tables import OWN_TABLES, own_rows
from gateway.plan.days import sealed
from gateway.plan.model import Plan, PlanContext, Table
from gateway.plan.sealed import seal_notices, with_sealed_max
from gateway.policy import Policy
from gateway.policy.calendar import Seal, local_now
from gateway.policy.versions import data_version, table_version, version_of
from gateway.result import Result
from gateway.service import statements
from gateway.service.denials import with_denial
from gateway.service.failures import for_analyst, outcome_of
from gateway.service.inputs import Inputs
from gateway.service.job import Job
from gateway.service.pacing import IN_RUN, RateLimit, Suspensions
from gateway.service.statements import DataQuery, PreparedQuery
from gateway.service.zones import Zones, other_days_notices, schemas_by_zone
from gateway.settings import PUBLISHED
from gateway.sql.constant_folding import fold
from gateway.sql.synthetic import default_schema
from gateway.sql.time_zones import UTC_ZONE, TimeZone, time_zone
from gateway.sql.views import script_of, views_in
from gateway.sql.zones.rewriting import in_zone, with_plain_comparisons
from gateway.util.cache import Cache
from gateway.util.process import allow_deep_statements
from gateway.util.waiting import FairQueue, Places, Turns
from gateway.workbench import Workbench
from gateway.workbench.public import PublicEngine

_CACHE_BYTES = 64_000_000  # each for statements and for results
_MODEL_BYTES = 384_000_000


class Service:
    def __init__(self, policy: Policy, scans: Places | None = None, *, lasting: bool = False) -> None:
        """`scans` are the places among the private runs, if it shares those with other services.

        A server's service is `lasting`: it takes longer to open, to make its scans faster.
        """
        allow_deep_statements()  # this is the entry point of a program that embeds the gateway
        self.policy = policy
        with ExitStack() as stack:
            self.accountant = stack.enter_context(open_accountant(policy))
            self._barrier = Barrier(policy, self.accountant, lasting=lasting)
            stack.callback(self._barrier.close)
            self.schema, self.warnings = self._barrier.schema, self._barrier.warnings
            self.empty_day_warnings = self._barrier.empty_day_warnings  # for the owner alone, as `warnings`
            folder = stack.enter_context(closing(Scratch("gateway-public-")))
            public = [name for name, table in self.schema.items() if table.public]
            files = {name: folder.path / f"{number}.parquet" for number, name in enumerate(public)}
            for name, path in files.items():
                self._barrier.export(name, path)
            self._workbench = stack.enter_context(Workbench(files))
            self._made_up_store = stack.enter_context(closing(MadeUpStore(folder.path, files)))
            if files:
                self._workbench.wait_until_ready()
            # For the server's health. They read no row, and raise if the data cannot be read.
            self.probes = [partial(self._barrier.watch.probe, table) for table in self.schema]
            self.probes.append(partial(folder.keep, *files.values()))
            self._close = stack.pop_all().close
        self._shown = schemas_by_zone(self.schema)
        self._rate = RateLimit(policy.server.statements_per_second)
        self._suspensions = Suspensions(policy.server.max_timeouts)
        self._parsing = FairQueue(1)  # more at once would only take Python's one thread from others
        self._running = FairQueue(policy.server.max_running)
        self._flights = Flights(
            scans or scan_places(policy.server.max_scans), policy.server.statement_seconds
        )
        self._publications = Publications(policy, self.accountant)
        self._catalog = Catalog(self._workbench, self.published)
        self._fingerprint = cache(lambda table: policy.fingerprint(table, self._barrier.encodings))
        self._prepared: Cache[PreparedQuery] = Cache(_CACHE_BYTES)
        self._replays: Cache[tuple[Request, Outcome]] = Cache(_CACHE_BYTES)
        self._unit_counts: Cache[Table] = Cache(256)
        self._models: Cache[Any] = Cache(_MODEL_BYTES)
        self._turns, self._common = Turns(), CommonWorks()

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def check_access(self, analyst: str) -> None:
        self._standing(analyst)

    def prepare(self, sql: str, caller: Caller, parameter_oids: Sequence[int] = ()) -> PreparedQuery:
        return self._prepare(sql, caller, parameter_oids, self._standing(caller.analyst).tables)

    def execute(self, query: PreparedQuery, parameters: Sequence[Value], caller: Caller) -> Result:
        return self._execute(query, parameters, caller, self._standing(caller.analyst))

    def run(self, sql: str, caller: Caller) -> Result:
        """Prepare and execute a statement without parameters, on one reading of the analyst's standing."""
        standing = self._standing(caller.analyst)
        query = self._prepare(sql, caller, (), standing.tables)
        if query.parameter_oids:
            raise InvalidSql("there is no parameter $1", sqlstate="42P02")
        return self._execute(query, (), caller, standing)

    def flush_log(self) -> None:
        """Return once the outcomes of the statements that have ended are in the ledger."""
        self.accountant.flush()

    def seal(self, now: datetime) -> Seal | None:
        return self._barrier.seal(now)

    def versions(self, caller: Caller) -> Callable[[str], str]:
        """For each table, a text that changes whenever its stored answers and states must be retired."""
        return lambda table: table_version(
            version_of(self.policy, table, caller.now), self._fingerprint(table)
        )

    def published(self, tables: Iterable[str], caller: Caller) -> dict[str, Publication]:
        """The current publications of these tables."""
        try:
            return self._publications.current(tables, self.versions(caller), lambda: self.seal(caller.now))
        except Exception as error:
            raise for_analyst(error) from None

    def synthetic_table(self, analyst: str, table: str, rows: int | None) -> CodedTable:
        """The analyst's pmw model of the table, as made-up rows. It is free."""
        from gateway.answer.interactive.pmw import current_model
        from gateway.models.synthetic import synthetic_rows

        caller = Caller(analyst)
        with self._barrier.gate(self._standing(analyst), caller.control) as gate:
            domain, model = current_model(
                self.schema[table], self.versions(caller)(table), gate, self._models
            )
        return synthetic_rows(domain, model, rows)

    def _prepare(
        self,
        sql: str,
        caller: Caller,
        parameter_oids: Sequence[int],
        granted: frozenset[str] | None,
        written_in: TimeZone | None = None,
    ) -> PreparedQuery:
        views, zones = views_in(sql, caller.views), Zones.of(self.policy, caller)
        zone = time_zone(
            (written_in or zones.session).key
        )  # the cache must not pass on one analyst's spelling
        differ = zones.differ or any(view.written_in != zones.policy.key for view in views)
        schema = self._shown(differ)
        key = sql, views, tuple(parameter_oids), granted, default_schema(caller.variables), zone, differ
        if (query := self._prepared.get(key)) is not None:
            return query
        self._rate.admit(caller.analyst)
        script = script_of(views, sql, zones.session)
        try:
            with self._parsing.place(caller.analyst, caller.control), self._turns.take(key, caller.control):
                with obeying(caller.control):
                    query = self._prepared.get(key) or statements.prepare(
                        sql, parameter_oids, schema, granted, self._catalog, caller, views, zone
                    )
                self._prepared.put(key, query, 20_000 + 200 * len(script))
        except Exception as error:
            raise self._logged(
                error, caller, _sent_by(caller, Request(script), Inputs.of(caller, zones))
            ) from None
        return query

    def _execute(
        self, query: PreparedQuery, parameters: Sequence[Value], caller: Caller, standing: Standing
    ) -> Result:
        self._rate.admit(caller.analyst)
        now = standing.tables, default_schema(caller.variables), views_in(query.sql, caller.views)
        if now != (query.granted, query.default_schema, query.views):
            then = query.author(caller)
            old, query = query, self._prepare(query.sql, then, query.declared_oids, standing.tables)
            if query.columns != old.columns:
                raise Refused("cached plan must not change result type", hint="Prepare it again.")
        zones = Zones.of(self.policy, caller)
        if zones.differ and query.hides_moments:
            again = self._prepare(query.sql, caller, query.parameter_oids, standing.tables, query.written_in)
            query = statements.with_columns(again, query.columns)
        if len(parameters) != len(query.parameter_oids):
            message = f"the statement takes {len(query.parameter_oids)} parameters, but got {len(parameters)}"
            raise InvalidSql(message, sqlstate="42P02")
        body = query.body
        if not isinstance(body, DataQuery):
            try:
                with self._running.place(caller.analyst, caller.control), obeying(caller.control):
                    granted = self._standing(caller.analyst).tables  # as of the end of its wait
                    return self._catalog.execute(
                        body, parameters, statements.visible(self._shown(zones.differ), granted), caller
                    )
            except Exception as error:
                raise for_analyst(error) from None

        private = tuple(name for name in body.tables if name in self.schema and not self.schema[name].public)
        inputs = Inputs.of(caller, zones, parameters, query.parameter_oids, query.declared_oids)
        script = script_of(query.views, query.sql, zones.session)
        request = _sent_by(caller, Request(script, tables=private), inputs)
        today = local_now(self.policy, caller.now).date()
        try:
            seal, head = self.seal(caller.now), self.accountant.book.seen  # `standing` was read just now
            published = self._publications.current(private, self.versions(caller), lambda: seal, head)
        except Exception as error:
            raise for_analyst(error) from None
        version = self._data_version(caller)
        job = Job(query, body, parameters, caller, standing, version, seal, today, request, published, zones)
        if (replay := self._replays.get(job.replay_key)) is not None:
            return self._replayed(job, *replay, standing)
        try:
            admit = partial(self._admitted, job)
            with self._flights.ticket(job.party_key, standing, caller.control, admit) as ticket:
                return self._in_turn(job, ticket)
        except Exception as error:
            raise self._logged(error, caller, job.request, job.gate.receipts if job.gate else ()) from None

    def _in_turn(self, job: Job, ticket: Ticket) -> Result:
        """It waits for a copy of itself without a place, and for a place without holding up its copies."""
        caller = job.caller
        while True:
            ticket.wait_for_turn()
            if (replay := self._replays.get(job.replay_key)) is not None:
                return self._replayed(job, *replay, self._admitted(job))
            with self._running.place(caller.analyst, caller.control), ticket.turn() as is_mine:
                if is_mine and self._replays.get(job.replay_key) is None:
                    standing = self._admitted(job)
                    with self._common.of(job.plan_key) as common, self._made_up(job, standing) as made:
                        return self._answered(job, ticket, common, made)

    def _replayed(self, job: Job, first: Request, outcome: Outcome, standing: Standing) -> Result:
        job.caller.given(outcome.result)
        request = replace(job.request, canonical=first.canonical, mechanism=first.mechanism)
        return self._told(request, outcome, standing)

    @contextmanager
    def _made_up(self, job: Job, standing: Standing) -> Iterator[MadeUp | None]:
        if not job.reads_made_up:
            yield None
            return
        caller, granted = job.caller, statements.visible(self.schema, standing.tables)
        public = PublicEngine(self._workbench, caller.control)
        seal = None if job.is_preview else job.seal  # made-up days are all complete
        with obeying(caller.control):
            tree = self._resolved(job.body, job.parameters, caller, public, seal)
        published = self.published(granted, caller)
        with made_up(
            tree,
            self.schema,
            granted,
            published,
            self._made_up_store,
            replace(caller, settings=job.settings),
            job.today,
            job.is_preview,
        ) as made:
            yield made

    def _admitted(self, job: Job) -> Standing:
        """The analyst's standing after a wait, during which the owner may have taken away their access."""
        standing = self._standing(job.caller.analyst)
        if standing.tables is not None:
            had = job.body.tables.intersection(statements.visible(self.schema, job.query.granted))
            if lost := had - standing.tables:
                raise Forbidden(f'permission denied: your access to "{min(lost)}" was revoked')
        return standing

    def _answered(self, job: Job, ticket: Ticket, common: CommonWork, made: MadeUp | None) -> Result:
        query, caller = job.query, job.caller
        public = PublicEngine((made and made.workbench) or self._workbench, caller.control, caller.hold)
        context = PlanContext(
            sealed(made.schema if made else self.schema, job.seal),
            job.settings,
            job.standing.budget,
            job.standing.cap,
            self.versions(caller),
            public.facts,
            self._unit_counts,
            job.today,
            job.seal,
            self.policy.budget.renew,
            is_timed=self.policy.server.timing == "private",
            zones=(job.zones.session, job.zones.policy),
        )

        def plan() -> Plan:
            tree = made.tree if made else self._resolved(job.body, job.parameters, caller, public, job.seal)
            planned = plan_with(job.publications, tree, context, self._models)
            more = () if made else other_days_notices(tree, job.body.tables, self.policy, job.zones)
            return replace(planned, notices=(*more, *planned.notices)) if more else planned

        with obeying(caller.control):
            planned = common.once("plan", caller.control, plan)
        planned = made.noted(planned) if made else planned
        if job.seal and not (job.is_preview or planned.is_published):
            planned = replace(
                planned,
                notices=(*seal_notices(job.body.tables, self.policy, job.seal.through), *planned.notices),
            )
        job.request = request = _described(job.request, planned)
        with ticket.gate(self._barrier) as gate:
            job.gate = gate
            statement = PlannedStatement(
                planned,
                context,
                request,
                gate,
                public,
                self._models,
                self._turns,
                ticket,
                common,
                job.publications,
            )
            if gate.runs and planned.allocations:
                with obeying(caller.control):
                    statement = with_cuts_told(statement, gate.runs)
            if job.body.explain:
                quote = with_denial(road.explain(statement), job, self.accountant)
                return Result(query.columns, [(line,) for line in quote.lines], quote=quote)
            outcome = road.answer(statement, query.columns)
        if made and made.notices:
            outcome = replace(outcome, result=replace(outcome.result, made_up=True))
        caller.given(outcome.result)
        if job.replay_key and outcome.provenance.repeatable:
            size = _size(request.sql, repr(job.parameters), outcome.result)
            self._replays.put(job.replay_key, (request, outcome.again()), size)
        return self._told(request, outcome, gate.standing, gate.receipts)

    def _resolved(
        self,
        body: DataQuery,
        parameters: Sequence[Value],
        caller: Caller,
        public: PublicEngine,
        seal: Seal | None = None,
    ) -> Relation:
        """The tree with values for its parameters and constants, and rows for the gateway's own tables."""

        def evaluate(constants: Sequence[Expr]) -> Sequence[Value]:
            items = tuple((build.new_column(expr.type), expr) for expr in constants)
            return public.rows(Project(ONE_ROW, items))[0]

        def own_table(node: Any) -> Any:
            if isinstance(node, Scan) and node.table in OWN_TABLES:
                return Rows(node.columns, Data(own_rows(node.table, self.accountant, caller.analyst)))
            return node

        def folded(node: N) -> N:
            return fold(node, parameters, caller.now, evaluate, caller.names)

        tree, zones = body.bound.relation, Zones.of(self.policy, caller)
        converts = body.has_moments and not zones.session == zones.policy == UTC_ZONE
        if converts:
            twins = {} if body.can_be_previewed else self.schema  # made-up rows have none
            tree = in_zone(tree, zones.session, zones.policy, twins, parameters, folded)
        tree = folded(with_sealed_max(tree, self.schema, seal.through) if seal else tree)
        return rewrite(folded(with_plain_comparisons(tree)) if converts else tree, own_table)

    def _told(
        self, request: Request, outcome: Outcome, standing: Standing, receipts: Sequence[Receipt] = ()
    ) -> Result:
        """The result, once its outcome is on its way to the log."""
        result = outcome.told(standing)
        if request.tables:
            ending, notices = (
                "replayed" if result.replayed else "answered",
                (n.message for n in result.notices),
            )
            receipt = self._last(receipts, request)
            self.accountant.record(
                standing.analyst, request, ending, receipt=receipt, notices=notices, saved=outcome.saved
            )
        return result

    def _last(self, receipts: Sequence[Receipt], request: Request) -> Receipt | None:
        """The charge that takes the statement's outcome. Those before it got what they paid for."""
        for receipt in receipts[:-1]:
            if receipt.entry is not None:
                self.accountant.record(receipt.standing.analyst, request, "answered", receipt=receipt)
        return receipts[-1] if receipts else None

    def _data_version(self, caller: Caller) -> str:
        return data_version(self.policy.data_version, self.policy.refresh, caller.now)

    def _standing(self, analyst: str) -> Standing:
        return standing_of(self.accountant, analyst)

    def _logged(
        self, error: Exception, caller: Caller, request: Request, receipts: Sequence[Receipt] = ()
    ) -> Exception:
        receipt = self._last(receipts, request)
        is_timed = self.policy.server.timing == "private"
        shown = for_analyst(error, charged=receipt is not None, is_timed=is_timed)
        run = error.name if isinstance(error, Overran) else None
        if is_timed and receipt and type(error) in (EngineError, OutOfMemory):  # a sign without noise
            run = secrets.token_hex(8)
        message = shown.message + IN_RUN + run if run else shown.message
        if outcome := outcome_of(shown):
            self.accountant.record(caller.analyst, request, outcome, receipt=receipt, message=message)
        if run:
            with suppress(LedgerError):  # the next time-out counts this one again
                if self._suspensions.count(self.accountant, caller.analyst, run):
                    shown.hint = "After repeated time-outs your account is disabled. Ask the data's owner."
        return shown


def standing_of(accountant: Accountant, analyst: str) -> Standing:
    """It raises unless the analyst is enabled."""
    try:
        standing = accountant.standing(analyst)
        if not standing.enabled:
            raise AnalystDisabled(analyst)
    except Exception as error:
        raise for_analyst(error) from None
    return standing


def _sent_by(caller: Caller, request: Request, inputs: Inputs) -> Request:
    return replace(
        request,
        via=caller.via,
        application=caller.application,
        inputs=inputs.text,
        max_share=caller.max_share,
    )


def _described(request: Request, planned: Plan) -> Request:
    measured = [one for one in planned.batches if one.steps]
    canonical = "; ".join(
        f"{', '.join(step.text for step in one.steps.values())} OF {one.text}" for one in measured
    )
    mechanism = " ".join(sorted({price.noise.name for price in planned.allocations.values()}))
    return replace(request, canonical=canonical, mechanism=PUBLISHED if planned.is_published else mechanism)


def _size(sql: str, parameters: str, result: Result) -> int:
    if isinstance(result.rows, list) and len(result.rows) * len(result.columns) > _CACHE_BYTES // 200:
        return _CACHE_BYTES  # too large to keep, and slow to measure
    return 4000 + 4 * (len(sql) + len(parameters)) + result_bytes(result)
