"""Binding a temporary view: its query, as if written in place, but blind to the statement around it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from datetime import tzinfo

from sqlglot import exp

from gateway.caller import View
from gateway.errors import InvalidSql, TooComplex
from gateway.sql.bind.names import BoundTable, Surroundings
from gateway.sql.parse import identifier_name, parse, position_of
from gateway.sql.syntax.tokens import MAX_JOINS
from gateway.sql.time_zones import time_zone
from gateway.sql.views import TEMPORARY, TEMPORARY_SCHEMAS, shortened

MAX_VIEW_DEPTH = 20


class ViewBinder:
    """The views that one statement may name. It notes what a new view must remember of the statement."""

    def __init__(self, views: Iterable[View], query: Callable[[exp.Expr, Surroundings], BoundTable]) -> None:
        self.views = {view.name: view for view in views}
        self.used: set[str] = set()  # by the statement's own text
        self.schemas: dict[int, str] = {}  # in which each bare name of that text was found, by its position
        self._query = query
        self._trees: dict[str, exp.Expr] = {}
        self._open: list[View] = []  # those being bound, outermost first
        self._joins = 0

    @property
    def zone(self) -> tzinfo | None:
        """That of the view whose text is being bound."""
        return time_zone(self._open[-1].written_in).rules if self._open else None

    def note(self, node: exp.Table, schema: str) -> None:
        if not (self._open or node.db) and (position := position_of(node)):
            self.schemas[position] = schema

    def bind(self, node: exp.Table) -> BoundTable | None:
        """None if the name is not a view's."""
        view = self.views.get(shortened(identifier_name(node.this)))
        if view is None or (node.db and identifier_name(node.args["db"]) not in TEMPORARY_SCHEMAS):
            return None
        self.note(node, TEMPORARY)
        if not self._open:
            self.used.add(view.name)
        if len(self._open) == MAX_VIEW_DEPTH:
            raise TooComplex(f"views are nested more than {MAX_VIEW_DEPTH} deep", position=position_of(node))
        self._open.append(view)
        try:
            source = self._query(self._tree(view, node), Surroundings())
        except InvalidSql as error:
            if len(self._open) == 1:
                error.hint = _outdated(view)
            raise
        finally:
            self._open.pop()
        if tuple(field.name for field in source.fields) != view.query_names:
            message = f'the query of view "{view.name}" no longer gives the same columns'
            raise InvalidSql(message, sqlstate="42P16", hint=_outdated(view), position=position_of(node))
        source = source.renamed(view.name, [column.name for column in view.columns])
        if not self._open:
            return source
        user = self._open[-1]
        return BoundTable(source.relation, source.fields[: user.widths[user.uses.index(view.name)]])

    def _tree(self, view: View, mention: exp.Table) -> exp.Expr:
        if view.name not in self._trees:
            if not self._trees:
                self._joins = len(list(mention.root().find_all(exp.Join)))
            tree = self._trees[view.name] = parse(view.sql).tree
            for part in tree.walk():
                part.meta["start"] = mention.meta["start"]  # errors point into the text that was sent
                self._joins += isinstance(part, exp.Join)
            if self._joins > MAX_JOINS:
                raise TooComplex(f"the statement and its views have more than {MAX_JOINS} joins")
        return self._trees[view.name]


def _outdated(view: View) -> str:
    return f'The policy or your access has changed since view "{view.name}" was made. Make it again.'
