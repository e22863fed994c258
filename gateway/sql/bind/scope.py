"""The parts of an expression that depend on where it stands: columns, aggregates, windows, subqueries."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import tzinfo

from sqlglot import exp

from adapters import build
from adapters.tree import Case, Column, Expr, Fold, Literal, Over, Project, Relation, Subquery
from adapters.types import BIGINT, BOOLEAN, DOUBLE, INTEGER, TEXT, Type
from adapters.walk import free_columns, walk
from gateway.errors import InvalidSql, Refused
from gateway.queries.labels import label
from gateway.queries.normal import size_of
from gateway.queries.relation import MARGINS, MARGINS_INSTEAD, PopulationMargin, PrivateFold, Unknown
from gateway.sql.bind.aggregates import AGGREGATES, SYNONYMS, WINDOW_FUNCTIONS, noisy_type
from gateway.sql.bind.arrays import Unnesting, element
from gateway.sql.bind.calls import COLLECTORS, Written, bind_fold, bind_over, written
from gateway.sql.bind.collected import bind_string_agg
from gateway.sql.bind.context import Context
from gateway.sql.bind.intervals import from_numbers, is_of_intervals
from gateway.sql.bind.names import BoundTable, Surroundings
from gateway.sql.bind.null_safe import with_plain_ties
from gateway.sql.coerce import as_condition, coerce, compare, resolved
from gateway.sql.parse import check_args, position_of
from gateway.sql.ranges.comparisons import OPPOSITE
from gateway.sql.scalars import FUNCTIONS, bind_scalar, missing
from gateway.sql.scalars.derived import element_of_match
from gateway.sql.scalars.logic import COMPARISONS

_SPECIAL = ("grouping", "theta", "unnest", *MARGINS, "population_margin")


@dataclass
class Aggregates:
    """The grouping of one SELECT, and the aggregate calls met in it so far."""

    keys: list[Expr]
    sets: list[tuple[int, ...]]
    noisy: bool
    set_number: Column
    source: Relation
    folds: dict[Fold, tuple[Column, Column]] = field(default_factory=dict)  # its value and its margin
    aliases: dict[Expr, str] = field(default_factory=dict)  # of keys and of folds' values, for notices
    places: dict[Over, Column] = field(default_factory=dict)  # numberings of each group's rows

    def numbered(self, over: Over) -> Column:
        shared = (self.keys[place] for place in sorted(set.intersection(*map(set, self.sets))))
        within = replace(over, partition=(*shared, *over.partition))
        return self.places.setdefault(within, build.new_column(BIGINT))

    def columns(self, fold: Fold, type: Type, name: str = "") -> tuple[Column, Column]:
        """Its value and its margin."""
        if fold not in self.folds:
            self.folds[fold] = build.new_column(type, name or label(fold)), build.new_column(DOUBLE, "margin")
        return self.folds[fold]


@dataclass
class Windows:
    named: dict[str, exp.Window]
    calls: dict[Over, Column] = field(default_factory=dict)
    unnesting: Unnesting = field(default_factory=Unnesting)  # it is allowed where windows are


@dataclass(frozen=True)
class Scope:
    context: Context
    surroundings: Surroundings
    clause: str
    aggregates: Aggregates | None = None
    windows: Windows | None = None
    takes_theta: bool = False

    def bind(self, node: exp.Expr) -> Expr:
        return bind_scalar(node, self)

    def value(self, node: exp.Expr) -> Expr:
        return resolved(self.bind(node), self)

    def condition(self, node: exp.Expr) -> Expr:
        return with_plain_ties(as_condition(self.bind(node), self, self.clause), self.context.lineage)

    @property
    def zone(self) -> tzinfo:
        return self.context.zone

    def parameter_type(self, number: int) -> Type:
        return self.context.parameter_type(number)

    def infer_parameter(self, number: int, type: Type) -> None:
        self.context.parameters[number] = type

    def special(self, node: exp.Expr) -> Expr | None:
        self.context.count_expression()
        is_key = self.clause == "GROUP BY"
        keys = self.surroundings.levels[0].subqueries if is_key or self.aggregates else {}
        if not (is_key or keys) or not _is_subquery(node):
            return self._special(node)
        if node in keys:
            self.context.count_expression(size_of(keys[node]))
            return keys[node]
        found = self._special(node)
        return keys.setdefault(node, found) if is_key and found else found

    def _special(self, node: exp.Expr) -> Expr | None:
        match node:
            case exp.Literal():
                return None
            case exp.Column() if isinstance(node.this, exp.Identifier):
                return self.context.mention(self.surroundings.resolve(node), node)
            case exp.Window():
                return self._window(node)
            case exp.Subquery() | exp.Select():
                if (only := _only_item(node)) and (part := element_of_match(only, self, is_alone=True)):
                    return part
                source = self._single_column(node)
                return Subquery(
                    source.relation.columns[0].type, "scalar", source.relation, position=position_of(node)
                )
            case exp.Bracket():
                return element_of_match(node, self) or self._element(node)
            case exp.Exists():
                check_args(node, "this")
                relation = self.context.query(node.this, self.surroundings).relation
                return Subquery(BOOLEAN, "exists", Project(relation, ()), position=position_of(node))
            case exp.In() if node.args.get("query"):
                check_args(node, "this", "query")
                return self._any("eq", node.this, node.args["query"])
        if type(node) in COMPARISONS and _is_quantified(node.expression):
            comparison = COMPARISONS[type(node)]
            if isinstance(node.expression, exp.Any):
                return self._any(comparison, node.this, node.expression.this)
            return build.holds("not", self._any(OPPOSITE[comparison], node.this, node.expression.this))
        call = written(node)
        return None if call is None else self._call(call)

    def _call(self, call: Written) -> Expr | None:
        if call.is_aggregate(self):
            return self._aggregate(call)[0]
        position = position_of(call.call)
        self._check_known(call)
        if call.where or call.within:
            raise InvalidSql(f"{call.name} is not an aggregate function", sqlstate="42809", position=position)
        if call.name in WINDOW_FUNCTIONS:
            message = f"window function {call.name} requires an OVER clause"
            raise InvalidSql(message, sqlstate="42809", position=position)
        if call.name == "grouping":
            return self._grouping(call)
        if call.name == "unnest" and self.windows and len(call.call.expressions) == 1:
            return self.windows.unnesting.add(self.value(call.call.expressions[0]), position)
        if call.name == "theta" and self.takes_theta:
            return self._theta(call)
        return self._margin(call) if call.name in (*MARGINS, "population_margin") else None

    def _check_known(self, call: Written | None) -> None:
        if call is None or call.name in FUNCTIONS or call.name in WINDOW_FUNCTIONS or call.is_aggregate(self):
            return
        if call.name not in _SPECIAL:
            others = (*AGGREGATES, *SYNONYMS, "median", "string_agg", *self.context.private_aggregates)
            raise missing(call.call, self, (*FUNCTIONS, *WINDOW_FUNCTIONS, *_SPECIAL, *others))

    def _margin(self, call: Written) -> Expr:
        position, nodes = position_of(call.call), call.call.expressions
        inner = written(nodes[0].unnest()) if len(nodes) == 1 else None
        aggregate = inner if inner and inner.is_aggregate(self) else None
        if len(nodes) != 1 or (call.name == "population_margin" and not aggregate):
            what = "expression" if call.name in MARGINS else "aggregate call"
            hint = f"Write {call.name}(count(*)) or {call.name}(avg(x))."
            raise Refused(f"{call.name} takes one {what}", hint=hint, position=position)
        if aggregate:
            if (private := self.context.private_aggregates.get(aggregate.name)) and not private.has_margin:
                hint = (
                    "Of the fits, fit_linear and fit_logistic have one. A p-value allows for its own noise."
                )
                raise Refused(f"{aggregate.name} has no margin", hint=hint, position=position)
            if private and private.has_many_margins:
                if call.name != "margin":
                    hint = "Use margin(). With SET gateway.sampling = on, it includes sampling error."
                    raise Refused(f"{aggregate.name} has no {call.name}", hint=hint, position=position)
                return self._aggregate(aggregate, each_margin=True)[0]
            if call.name == "population_margin":
                return self._aggregate(aggregate, population=True)[0]
            if call.name == "margin" and self._grouped("aggregate functions", aggregate.call).noisy:
                return self._aggregate(aggregate)[1]
        operand = self.value(nodes[0])
        is_constant = not any(isinstance(part, Column | Subquery) for part in walk(operand))
        return build.double(0) if is_constant else build.number(call.name, operand)

    def _element(self, node: exp.Bracket) -> Expr | None:
        """One of a fit's coefficients."""
        check_args(node, "this", "expressions")
        array, place = self.bind(node.this), node.expressions[0]
        if not isinstance(array, Column | Subquery) or array.type.element not in (DOUBLE, TEXT):
            return None
        if not (isinstance(place, exp.Literal) and place.name.isdecimal() and len(place.name) < 5):
            raise Refused("a subscript must be a small whole number", position=position_of(node))
        return element(array, build.integer(int(place.name)))

    def _theta(self, call: Written) -> Expr:
        match [self.bind(node) for node in call.call.expressions]:
            case [Literal(value=int(number)), low, high]:
                return Unknown(DOUBLE, number, coerce(low, DOUBLE, self), coerce(high, DOUBLE, self))
        message = "theta takes a number and two bounds, as in theta(1, -10, 10)"
        raise InvalidSql(message, sqlstate="42883", position=position_of(call.call))

    def _grouped(self, what: str, node: exp.Expr) -> Aggregates:
        if self.aggregates is None:
            message = f"{what} are not allowed in {self.clause}"
            raise InvalidSql(message, sqlstate="42803", position=position_of(node))
        return self.aggregates

    def _aggregate(
        self, call: Written, *, population: bool = False, each_margin: bool = False
    ) -> tuple[Expr, Column]:
        aggregates = self._grouped("aggregate functions", call.call)
        inside = Scope(self.context, self.surroundings, "an aggregate's arguments")
        if call.name not in COLLECTORS or aggregates.noisy:
            fold, type = bind_fold(call, inside)
        elif call.name == "string_agg":
            fold, type = bind_string_agg(call, inside, aggregates.numbered), TEXT
        else:
            raise Refused(
                f"{call.name} is not supported", hint="Use string_agg.", position=position_of(call.call)
            )
        used = free_columns(fold) - set(aggregates.places.values())
        if used and used.isdisjoint(field.column for field in self.surroundings.levels[0].fields):
            hint = "Compute it in the outer query."
            raise Refused(
                "an aggregate of outer columns alone is not supported", hint=hint, position=fold.position
            )
        private = isinstance(fold, PrivateFold)
        if (population or private) and not aggregates.noisy:
            name = "population_margin" if population else fold.function
            raise Refused(f"{name} works only on private rows, across people", position=fold.position)
        if each_margin:
            fold = replace(fold, args=(*fold.args, MARGINS_INSTEAD))
        if not population and is_of_intervals(fold, noisy=aggregates.noisy):
            parts: list[tuple[Column, Column]] = []

            def emit(part: Fold) -> Column:
                parts.append(aggregates.columns(part, DOUBLE, label(fold)))
                return parts[-1][0]

            return from_numbers(fold, aggregates.source, emit, noisy=aggregates.noisy), parts[0][1]
        if population:
            if is_of_intervals(fold, noisy=True):
                hint = "Aggregate extract(epoch FROM the_interval)."
                raise Refused("population_margin takes no interval", hint=hint, position=fold.position)
            fold, type = (
                PopulationMargin(fold.function, fold.args, fold.distinct, fold.where, fold.position),
                DOUBLE,
            )
        return aggregates.columns(
            fold, noisy_type(fold.function, type) if aggregates.noisy and not private else type
        )

    def _grouping(self, call: Written) -> Expr:
        aggregates = self._grouped("grouping operations", call.call)
        args = [self.value(node) for node in call.call.expressions]
        if not 0 < len(args) < 32 or not set(args) <= set(aggregates.keys):
            message = "arguments to GROUPING must be grouping expressions of the associated query level"
            raise InvalidSql(message, sqlstate="42803", position=position_of(call.call))
        places = [aggregates.keys.index(arg) for arg in reversed(args)]
        arms = tuple(
            (
                build.holds("eq", aggregates.set_number, build.integer(number)),
                build.integer(
                    sum(1 << bit for bit, place in enumerate(places) if place not in used), INTEGER
                ),
            )
            for number, used in enumerate(aggregates.sets)
        )
        return Case(INTEGER, arms, build.null(INTEGER))

    def _window(self, node: exp.Window) -> Expr:
        self._check_known(written(node.this))
        if self.windows is None:
            message = f"window functions are not allowed in {self.clause}"
            raise InvalidSql(message, sqlstate="42P20", position=position_of(node))
        over, type = bind_over(node, self.windows.named, replace(self, clause="a window", windows=None))
        calls = self.windows.calls

        def emit(fold: Fold, type: Type = DOUBLE) -> Column:
            return calls.setdefault(
                replace(over, call=fold), build.new_column(type, f"{label(fold)} OVER (…)")
            )

        if is_of_intervals(over.call, noisy=False):
            return from_numbers(
                over.call, self.aggregates.source if self.aggregates else None, emit, noisy=False
            )
        return emit(over.call, type)

    def _single_column(self, node: exp.Expr) -> BoundTable:
        source = self.context.query(node, self.surroundings)
        if len(source.fields) != 1:
            raise InvalidSql("subquery must return only one column", position=position_of(node))
        return source

    def _any(self, comparison: str, operand: exp.Expr, query: exp.Expr) -> Expr:
        relation = self._single_column(query).relation
        (column,) = relation.columns
        left, right = compare(comparison, self.bind(operand), column, self).args
        if right != column:
            relation = Project(relation, ((build.new_column(right.type), right),))
        return Subquery(BOOLEAN, "any", relation, left, comparison, position_of(operand))


def _only_item(node: exp.Expr) -> exp.Expr | None:
    """The expression of a subquery that has nothing else."""
    select = node.unnest()
    clauses = {key for part in (node, select) for key, value in part.args.items() if value}
    is_bare = isinstance(select, exp.Select) and clauses <= {"this", "expressions"}
    return select.expressions[0].unalias() if is_bare and len(select.expressions) == 1 else None


def _is_subquery(node: exp.Expr) -> bool:
    if type(node) in COMPARISONS:
        return _is_quantified(node.expression)
    return isinstance(node, exp.Subquery | exp.Exists) or bool(
        isinstance(node, exp.In) and node.args.get("query")
    )


def _is_quantified(node: exp.Expr) -> bool:
    return isinstance(node, exp.Any | exp.All) and isinstance(node.this, exp.Query)
