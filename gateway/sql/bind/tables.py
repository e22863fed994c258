"""The FROM clause: tables, derived tables and joins."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from sqlglot import exp

from adapters import build
from adapters.tree import ONE_ROW, TRUE, Column, Expr, Scan, Series
from adapters.types import BIGINT, INTERVAL, TIMESTAMPTZ, Kind
from gateway.errors import InvalidSql, Refused
from gateway.own_tables import OWN_SCHEMA
from gateway.sql.bind.calls import written
from gateway.sql.bind.context import Context
from gateway.sql.bind.lateral import check_independent, joined
from gateway.sql.bind.names import (
    BoundTable,
    Names,
    QueryLevel,
    SourceField,
    Surroundings,
    alias_of,
    suggestion,
)
from gateway.sql.bind.scope import Scope
from gateway.sql.coerce import coerce, compare, unify
from gateway.sql.parse import check_args, identifier_name, position_of
from gateway.sql.synthetic import SYNTHETIC, made_up_table

_JOIN_KINDS: dict[str, Literal["inner", "left", "full"]] = {
    "": "inner",
    "LEFT": "left",
    "RIGHT": "left",
    "FULL": "full",
}


def bind_from(select: exp.Select, surroundings: Surroundings, context: Context) -> BoundTable:
    clause = select.args.get("from_")
    if clause is None:
        return BoundTable(ONE_ROW, ())
    return _From(surroundings, context).joined(clause.this, select.args.get("joins") or ())


def with_series_in_from(select: exp.Select) -> exp.Select:
    """`SELECT generate_series(…)::date`, without FROM, as a select from that series."""
    if any(select.args.get(clause) for clause in ("from_", "where", "group", "having")):
        return select

    def parts(whole: exp.Select) -> list[exp.Expr]:
        inside = (item.walk(prune=lambda it: isinstance(it, exp.Query)) for item in whole.expressions)
        return [part for found in inside for part in found]

    def is_series(part: exp.Expr) -> bool:
        return isinstance(part, exp.Anonymous) and part.name.lower() == "generate_series"

    if sum(map(is_series, found := parts(select))) != 1 or any(isinstance(it, exp.Window) for it in found):
        return select
    call = next(filter(is_series, parts(moved := select.copy())))
    call.replace(exp.Column(this=exp.to_identifier("generate_series")))
    moved.set("from_", exp.From(this=exp.Table(this=call)))
    return moved


class _From:
    def __init__(self, surroundings: Surroundings, context: Context) -> None:
        self.surroundings = surroundings
        self.context = context

    def joined(self, first: exp.Expr, joins: Iterable[exp.Join]) -> BoundTable:
        # A comma binds less tightly than JOIN, which the parser's flat list does not show.
        items = [(self._item(first), position_of(first))]
        for join in joins:
            check_args(join, "this", "on", "side", "kind", "using", "method")
            right = self._item(join.this, tuple(field for item, _ in items for field in item.fields))
            if any(join.args.get(part) for part in ("on", "side", "kind", "using", "method")):
                items[-1] = self._join(items[-1][0], right, join), items[-1][1]
            else:
                items.append((right, position_of(join)))
        whole = items[0][0]
        for item, position in items[1:]:
            relation = joined("inner", whole.relation, item.relation, TRUE, position, self.context)
            whole = BoundTable(relation, _fields_of_both(whole, item, position))
        return whole

    def _item(self, node: exp.Expr, before: tuple[SourceField, ...] = ()) -> BoundTable:
        """`before` are the fields to its left, which LATERAL lets it see."""
        source = self._lateral(node, before) if isinstance(node, exp.Lateral) else self._primary(node)
        self.context.lineage.learn(source.relation)  # a later item may be tied to its unit
        for join in node.args.get("joins") or ():
            check_args(join, "this", "on", "side", "kind", "using", "method")
            source = self._join(source, self._item(join.this, before + source.fields), join)
        return source

    def _lateral(self, node: exp.Lateral, before: tuple[SourceField, ...]) -> BoundTable:
        check_args(node, "this", "alias", "joins")
        alias, names = alias_of(node)
        if not isinstance(node.this, exp.Subquery | exp.Values):
            return self._series(node.this, alias).renamed(alias or "generate_series", names)
        return self.context.query(node.this, self.surroundings.inside(before)).renamed(alias, names)

    def _primary(self, node: exp.Expr) -> BoundTable:
        alias, names = alias_of(node)
        if isinstance(node, exp.Table):
            check_args(node, "this", "alias", "db", "catalog", "joins", "only")
            if isinstance(node.this, exp.Identifier):
                name, source = self._named(node)
                return source.renamed(alias or name, names)
            return self._series(node.this, alias).renamed(alias or "generate_series", names)
        if isinstance(node, exp.Subquery) and _is_join_tree(node.this):
            check_args(node, "this", "alias", "joins")
            source = self._item(node.this)
            return source if alias is None else source.renamed(alias, names)
        if isinstance(node, exp.Subquery | exp.Values):
            return self.context.query(node, self.surroundings).renamed(alias, names)
        hint = (
            "Use a table, a subquery, VALUES or generate_series. "
            "A correlated subquery, and unnest of a fit, can stand in SELECT."
        )
        raise Refused(f"{node.key.upper()} is not supported in FROM", hint=hint, position=position_of(node))

    def _named(self, node: exp.Table) -> tuple[str, BoundTable]:
        name = identifier_name(node.this)
        schema = identifier_name(node.args["db"]) if node.db else None
        if schema is None and (common := self.surroundings.commons.get(name)):
            source = self.context.query(common.definition.this, common.surroundings)
            return name, source.renamed(name, alias_of(common.definition)[1])
        if view := self.context.views.bind(node):
            return name, view
        self.context.views.note(node, self.context.default_schema)
        self.context.count_relation()
        prefix = f"{OWN_SCHEMA}." if schema == OWN_SCHEMA else ""
        known = {table.removeprefix(prefix) for table in self.context.visible if table.startswith(prefix)}
        is_known = schema in (None, "public", OWN_SCHEMA, SYNTHETIC)
        found = Names((it, it) for it in known).find(node.this) if is_known else []
        if len(found) != 1:
            message = f'relation "{f"{schema}." if schema else ""}{name}" does not exist'
            hint = suggestion(name, known) or "\\dt in psql, or information_schema.tables, lists the tables."
            raise InvalidSql(message, hint=hint, sqlstate="42P01", position=position_of(node))
        (name,) = found
        table = self.context.visible[prefix + name]
        if (schema or self.context.default_schema) == SYNTHETIC and not table.public:
            table = made_up_table(table)
            self.context.tables[table.name] = table
        fields = tuple(SourceField(c.name, build.new_column(c.type, c.name)) for c in table.columns)
        return name, BoundTable(
            Scan(table.name, tuple((f.column, f.name) for f in fields), position_of(node)), fields
        )

    def _series(self, node: exp.Expr, alias: str | None) -> BoundTable:
        call, position = written(node), position_of(node)
        if call is None or call.name != "generate_series" or len(call.call.expressions) not in (2, 3):
            message = "the only function allowed in FROM is generate_series(start, stop [, step])"
            raise InvalidSql(message, sqlstate="42883", position=position)
        scope = Scope(self.context, Surroundings().inside(()), "FROM")
        args = [scope.bind(arg) for arg in call.call.expressions]
        kinds = {arg.type.kind for arg in args} - {Kind.UNKNOWN}
        if kinds <= {Kind.INTEGER}:
            start, stop, step = [*(coerce(arg, BIGINT, scope) for arg in args), build.integer(1)][:3]
        elif len(args) == 3 and kinds & {Kind.DATE, Kind.TIMESTAMP} and not any(a.type.clock for a in args):
            start, stop = unify(args[:2], scope, "generate_series")
            if start.type.kind is Kind.DATE:
                start, stop = build.cast(start, TIMESTAMPTZ), build.cast(stop, TIMESTAMPTZ)
            step = coerce(args[2], INTERVAL, scope)
        else:
            hint = "Generate integers and scale them: SELECT n / 10.0 FROM generate_series(0, 10) AS n."
            raise Refused(
                "generate_series takes integers, or times and an interval", hint=hint, position=position
            )
        column = build.new_column(start.type)
        return BoundTable(
            Series(column, start, stop, step), (SourceField(alias or "generate_series", column),)
        )

    def _join(self, left: BoundTable, right: BoundTable, node: exp.Join) -> BoundTable:
        position = position_of(node)
        fields = _fields_of_both(left, right, position)
        scope = Scope(self.context, self.surroundings.inside(fields), "JOIN conditions")
        pairs = _merged_pairs(left, right, node)
        conditions: list[Expr] = [compare("eq", a.column, b.column, scope) for a, b in pairs]
        if node.args.get("on"):
            conditions.append(scope.condition(node.args["on"]))
        first, second = (right, left) if node.side == "RIGHT" else (left, right)
        condition = build.all_of(conditions)
        if node.side in ("RIGHT", "FULL"):
            check_independent(left.relation, right.relation, position)
        join = joined(
            _JOIN_KINDS[node.side], first.relation, second.relation, condition, position, self.context
        )
        self.context.lineage.learn(join)
        if not pairs:
            return BoundTable(join, fields)
        merged: list[tuple[Column, Expr]] = []
        for a, b in pairs:
            x, y = unify([a.column, b.column], scope, "JOIN/USING")
            value = {"FULL": build.apply("coalesce", x, y), "RIGHT": y}.get(node.side, x)
            merged.append((build.new_column(value.type, a.name), value))
        hidden = {field for pair in pairs for field in pair}
        rest = (replace(field, qualified_only=True) if field in hidden else field for field in fields)
        return BoundTable(
            build.extend(join, merged), (*(SourceField(column.name, column) for column, _ in merged), *rest)
        )


def _is_join_tree(node: exp.Expr) -> bool:
    if isinstance(node, exp.Subquery):
        return bool(node.args.get("joins") or node.args.get("alias")) or _is_join_tree(node.this)
    return isinstance(node, exp.Table)


def _fields_of_both(left: BoundTable, right: BoundTable, position: int | None) -> tuple[SourceField, ...]:
    twice = {field.table for field in left.fields} & {field.table for field in right.fields} - {None}
    if twice:
        message = f'table name "{twice.pop()}" specified more than once'
        raise InvalidSql(message, hint="Give one of them an alias.", sqlstate="42712", position=position)
    return left.fields + right.fields


def _merged_pairs(
    left: BoundTable, right: BoundTable, node: exp.Join
) -> list[tuple[SourceField, SourceField]]:
    """The columns that USING or NATURAL makes one."""
    if not (node.method or node.args.get("using")):
        return []
    sides = QueryLevel(left.fields).bare, QueryLevel(right.fields).bare
    if node.method == "NATURAL":
        others = {name for name, _ in sides[1].named}
        identifiers = [exp.to_identifier(name, quoted=True) for name, _ in sides[0].named if name in others]
    else:
        identifiers = node.args["using"]

    def find(identifier: exp.Identifier, fields: Names[SourceField]) -> SourceField:
        found = fields.find(identifier)
        if len(found) != 1:
            message = f'column "{identifier.name}" in USING must occur exactly once on each side of the join'
            raise InvalidSql(message, sqlstate="42702" if found else "42703", position=position_of(node))
        return found[0]

    return [(find(identifier, sides[0]), find(identifier, sides[1])) for identifier in identifiers]
