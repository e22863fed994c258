"""Translates FROM. Only the catalog's relations and the listed functions can be named in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from sqlglot import exp

from gateway.catalog import operators
from gateway.catalog.builtins import SYSTEM_RELATIONS, TYPE_OIDS, PgRelation
from gateway.catalog.casts import settled, unify
from gateway.catalog.expressions import Expressions
from gateway.catalog.scope import Output, PgScope, Selection, VisibleColumn, column_of
from gateway.catalog.signatures import output_label
from gateway.catalog.snapshot import TEMPORARY
from gateway.catalog.terms import XID, PgTerm, check_length, constant, field_of
from gateway.errors import InvalidSql, Refused
from gateway.formats import pgtypes as pg
from gateway.sql.parse import identifier_name, output_name, position_of


@dataclass(frozen=True, slots=True)
class FromItem:
    sql: str
    columns: Sequence[VisibleColumn]
    empty: bool = False
    joined: bool = False


def table_name(node: exp.Table) -> tuple[str | None, str]:
    schema = node.args.get("db")
    return schema and identifier_name(schema), identifier_name(node.this)


class Sources(Expressions):
    def from_clause(self, select: exp.Select, outer: PgScope) -> FromItem:
        chains: list[tuple[exp.Expr, list[exp.Join]]] = [(select.args["from_"].this, [])]
        for join in select.args.get("joins") or ():
            if any(join.args.get(key) for key in ("on", "using", "kind", "method", "side")):
                chains[-1][1].append(join)
            else:  # a comma, which binds less tightly than JOIN
                chains.append((join.this, []))
        items: list[FromItem] = []
        for first, joins in chains:
            before = [column for item in items for column in item.columns]
            items.append(self._chain(first, joins, before, outer))
        columns = [column for item in items for column in item.columns]
        return FromItem(", ".join(item.sql for item in items), columns, any(item.empty for item in items))

    def _chain(
        self, first: exp.Expr, joins: Sequence[exp.Join], before: list[VisibleColumn], outer: PgScope
    ) -> FromItem:
        """A source and its joins. A function or LATERAL subquery may use the columns `before` it."""
        source = self._source(first, before, outer)
        for join in joins:
            right = self._nested(join.this, [*before, *source.columns], outer)
            source = self._join(source, right, join, outer)
        return source

    def _nested(self, node: exp.Expr, before: list[VisibleColumn], outer: PgScope) -> FromItem:
        source = self._source(node, before, outer)
        return replace(source, sql=f"({source.sql})") if source.joined else source

    def _join(self, left: FromItem, right: FromItem, join: exp.Join, outer: PgScope) -> FromItem:
        side = join.side
        skipped = side == "LEFT" and right.empty
        if skipped:
            right = replace(right, columns=[column.nulled() for column in right.columns])
        left = _padded(left) if side in ("RIGHT", "FULL") else left
        right = _padded(right) if side in ("LEFT", "FULL") else right
        if join.method or join.args.get("using"):
            columns, test = self._using(left, right, join)
        else:
            columns, on = [*left.columns, *right.columns], join.args.get("on")
            test = self.boolean(on, PgScope(columns, outer), "JOIN/ON") if on else constant(True, pg.BOOL)
        if skipped:
            return replace(left, columns=columns)
        kept = {"LEFT": [left], "RIGHT": [right], "FULL": [left, right]}.get(side)
        empty = all(each.empty for each in kept) if kept else left.empty or right.empty or test.never_true
        return FromItem(
            check_length(f"{left.sql} {side} JOIN {right.sql} ON {test.sql}"), columns, empty, True
        )

    def _using(self, left: FromItem, right: FromItem, join: exp.Join) -> tuple[list[VisibleColumn], PgTerm]:
        sides = PgScope(left.columns), PgScope(right.columns)
        shared = [c.name for c in left.columns if c.bare and c.starred and sides[1].matches(c.name)]
        names = shared if join.method else [identifier_name(name) for name in join.args["using"]]
        merged, tests = [], [constant(True, pg.BOOL)]
        for name in names:
            pair = [side.find(name) for side in sides]
            tests.append(operators.compare(self.context, pair[0], "=", pair[1]))
            first, second = unify(self.context, pair, "JOIN/USING")
            merged.append(
                column_of(None, Output(name, PgTerm(f"coalesce({first.sql}, {second.sql})", first.type)))
            )
        rest = [replace(c, bare=c.bare and c.name not in names) for c in (*left.columns, *right.columns)]
        return merged + rest, operators.all_of(tests)

    def _source(self, node: exp.Expr, before: list[VisibleColumn], outer: PgScope) -> FromItem:
        alias, inner = node.args.get("alias"), node.this if isinstance(node, exp.Lateral) else node
        if isinstance(inner, exp.Table) and isinstance(inner.this, exp.Identifier):
            source = self._table(inner, outer)
        elif isinstance(inner, exp.Subquery) and _is_join(inner.this):
            source = self._chain(inner.this, inner.this.args.get("joins") or (), before, outer)
        elif isinstance(inner, exp.Subquery | exp.Values):
            scope = PgScope(before, outer) if isinstance(node, exp.Lateral) else outer
            source = self._derived(self.settled_query(inner.this or inner, scope), None)
        else:
            source = self._function(node, inner, PgScope(before, outer))
        return _renamed(source, alias) if alias else source

    def _derived(self, query: Selection, table: str | None, sql: str | None = None) -> FromItem:
        name = self.context.new_name()
        columns = [column_of(table, output) for output in query.seen_as(name)]
        return FromItem(f"{sql or f'({query.sql()})'} {name}", columns, query.empty)

    def _function(self, node: exp.Expr, inner: exp.Expr, scope: PgScope) -> FromItem:
        if isinstance(inner, exp.Unnest):
            name, terms = "unnest", [self.call("unnest", [array], scope) for array in inner.expressions]
        else:
            call = inner.this if isinstance(inner, exp.Table) else inner
            schema = inner.args.get("db")
            name = output_name(call)
            full_name = f"{identifier_name(schema)}.{name}" if schema else name
            terms = [settled(self.context, self.call(full_name, call.expressions, scope))]
        alias = node.args.get("alias")
        label = identifier_name(alias.this) if alias and len(terms) == 1 else name
        outputs = [Output(output_label(name) or label, term) for term in terms]
        source = self._derived(Selection(outputs), name)
        columns = list(source.columns)
        if terms and terms[0].fields:
            record = columns[0].term()
            columns = [column_of(name, Output(field, field_of(record, field))) for field, _ in record.fields]
        if node.args.get("ordinality") or inner.args.get("offset"):
            numbered = [*(Output(c.name, c.term()) for c in columns), _ORDINALITY]
            return self._derived(Selection(numbered, f"FROM {source.sql}"), name)
        return replace(source, columns=columns)

    def _table(self, node: exp.Table, outer: PgScope) -> FromItem:
        schema, name = table_name(node)
        if schema is None and (named := outer.named_query(name)):
            return self._derived(named[1], name, named[0])
        if relation := SYSTEM_RELATIONS.get((schema or "pg_catalog", name)):
            return self._scan(relation)
        schemas = {None: ("public", TEMPORARY), "pg_temp": (TEMPORARY,)}.get(schema, (schema,))
        tables = [each.name for each in self.context.snapshot.user_relations if each.schema in schemas]
        shown = f"{schema}.{name}" if schema else name
        if name in tables or (not node.this.quoted and name in map(str.lower, tables)):
            raise Refused(
                f'a statement cannot read both the system catalog and "{shown}"',
                hint="Query them in separate statements.",
                position=position_of(node),
            )
        raise InvalidSql(f'relation "{shown}" does not exist', sqlstate="42P01", position=position_of(node))

    def _scan(self, relation: PgRelation) -> FromItem:
        rows, table, used = self.context.scan(relation)
        alias = self.context.new_name()

        def use(place: int) -> PgTerm:
            used.add(place)
            return PgTerm(
                f"{alias}.c{place}", relation.attributes[place].type, possible=table.possible(place)
            )

        columns = [
            VisibleColumn(relation.name, attribute.name, partial(use, place))
            for place, attribute in enumerate(relation.attributes)
        ]
        if relation.kind == "r":
            columns += [
                VisibleColumn(
                    relation.name, name, partial(self._system_column, relation, alias, name), starred=False
                )
                for name in ("tableoid", "cmax", "xmax", "cmin", "xmin", "ctid")
            ]
        return FromItem(f"{rows} {alias}", columns, empty=not table.records)

    def _system_column(self, relation: PgRelation, alias: str, name: str) -> PgTerm:
        if name == "ctid":
            return PgTerm(f"('(0,' || ({alias}.n + 1) || ')')", TYPE_OIDS["tid"])
        if name == "tableoid":
            value = constant(relation.oid, pg.OID)
        elif name == "xmin":
            value = self.context.transaction_id()
        else:
            value = constant(0, XID if name == "xmax" else TYPE_OIDS["cid"])
        return PgTerm(f"CASE WHEN {alias}.n IS NOT NULL THEN {value.sql} END", value.type)


_ORDINALITY = Output("ordinality", PgTerm("row_number() OVER ()", pg.INT8))


def _padded(source: FromItem) -> FromItem:
    return replace(source, columns=[replace(column, padded=True) for column in source.columns])


def _is_join(node: exp.Expr) -> bool:
    """Whether parentheses round this node hold joins and not a query."""
    if isinstance(node, exp.Select):
        return False
    return bool(node.args.get("joins")) or (isinstance(node, exp.Subquery) and _is_join(node.this))


def _renamed(source: FromItem, alias: exp.TableAlias) -> FromItem:
    table = identifier_name(alias.this)
    columns = [column for column in source.columns if column.bare]
    names = renamed([column.name for column in columns], alias)
    return replace(
        source, columns=[replace(c, table=table, name=n) for c, n in zip(columns, names, strict=True)]
    )


def renamed(names: list[str], alias: exp.TableAlias) -> list[str]:
    given = [identifier_name(name) for name in alias.columns]
    if len(given) > len(names):
        message = (
            f'table "{alias.name}" has {len(names)} columns available but {len(given)} columns specified'
        )
        raise InvalidSql(message, sqlstate="42P10")
    return given + names[len(given) :]
