"""CREATE TEMPORARY VIEW and DROP VIEW. Both are free: a view is text, and making one reads nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from gateway.caller import Caller, View
from gateway.errors import InvalidSql, Refused, TooLarge
from gateway.result import Notice, ResultColumn
from gateway.service.statements import DataQuery
from gateway.session import queries
from gateway.session.transaction import Transaction
from gateway.sql.utility.commands import CreateView, DropView
from gateway.sql.views import TEMPORARY_SCHEMAS, qualified, with_used

if TYPE_CHECKING:
    from gateway.service.serving import Serving

MAX_VIEWS = 100
MAX_VIEW_CHARACTERS = 2**18  # of all a session's views, with their column names


def create(service: Serving, command: CreateView, transaction: Transaction, caller: Caller) -> None:
    _check_writable("CREATE VIEW", transaction)
    views, name = transaction.views, command.name
    view = _defined(service, command, replace(caller, views=views))
    if name in views:
        if not command.replace:
            raise InvalidSql(
                f'relation "{name}" already exists', sqlstate="42P07", hint="Use CREATE OR REPLACE."
            )
        _check_replaces(view, views)
    changed = {**views, name: view}
    if len(changed) > MAX_VIEWS or sum(map(_size, changed.values())) > MAX_VIEW_CHARACTERS:
        raise TooLarge(
            f"a session may have {MAX_VIEWS} views at most, with {MAX_VIEW_CHARACTERS:,} characters in all",
            hint="DROP some.",
        )
    transaction.count_view(_size(view))
    transaction.views = changed


def drop(command: DropView, transaction: Transaction) -> tuple[Notice, ...]:
    _check_writable("DROP VIEW", transaction)
    views, named, notices = transaction.views, set(), []
    for schema, name in command.names:
        if name in views and schema in (None, *TEMPORARY_SCHEMAS):
            named.add(name)
        elif command.if_exists:
            notices.append(Notice(f'view "{name}" does not exist, skipping'))
        else:
            hint = "Only this session's temporary views can be dropped."
            raise InvalidSql(f'view "{name}" does not exist', sqlstate="42P01", hint=hint)
    dropped = set(named)
    for view in with_used(views, views):
        if view.name not in dropped and (needed := dropped.intersection(view.uses)):
            if not command.cascade:
                raise InvalidSql(
                    f"cannot drop view {min(needed)} because other objects depend on it",
                    sqlstate="2BP01",
                    hint=f"View {view.name} does. Use DROP ... CASCADE to drop the dependent objects too.",
                )
            dropped.add(view.name)
            notices.append(Notice(f"drop cascades to view {view.name}"))
    transaction.views = {name: view for name, view in views.items() if name not in dropped}
    return tuple(notices)


def _defined(service: Serving, command: CreateView, caller: Caller) -> View:
    query = queries.prepare(service, command.query, caller)
    if not isinstance(body := query.body, DataQuery):
        raise Refused("a view cannot hold a catalog query", hint="Run the query itself, which is free.")
    if query.parameter_oids:
        raise InvalidSql("there is no parameter $1", sqlstate="42P02", hint="A view takes no parameters.")
    if body.hints:
        raise Refused("a view cannot hold a hint", hint="Put the hint in the query that uses the view.")
    if len(command.columns) > len(query.columns):
        raise InvalidSql("CREATE VIEW specifies more column names than columns")
    names = (*command.columns, *body.bound.names[len(command.columns) :])
    for name, count in Counter(names).items():
        if count > 1:
            raise InvalidSql(f'column "{name}" specified more than once', sqlstate="42701")
    columns = tuple(ResultColumn(name, old.oid) for name, old in zip(names, query.columns, strict=True))
    sql = qualified(query.sql, body.bound.schemas)
    widths = tuple(len(caller.views[name].columns) for name in body.bound.views)
    return View(command.name, sql, columns, body.bound.names, body.bound.views, widths, query.written_in.key)


def _check_replaces(view: View, views: Mapping[str, View]) -> None:
    """PostgreSQL's rules, which keep the views that use it valid."""
    before, hint = views[view.name], "A replacement may only add columns at the end. DROP the view first."
    if len(view.columns) < len(before.columns):
        raise InvalidSql("cannot drop columns from view", sqlstate="42P16", hint=hint)
    for old, new in zip(before.columns, view.columns, strict=False):
        if old != new:
            message = f"cannot change {'data type' if old.name == new.name else 'name'} of view column"
            raise InvalidSql(f'{message} "{old.name}"', sqlstate="42P16", hint=hint)
    if before in with_used(view.uses, views):
        raise InvalidSql(
            f'infinite recursion detected in rules for relation "{view.name}"',
            sqlstate="42P17",
            hint="A view cannot use itself. For a table of the same name, write public before it.",
        )


def _check_writable(what: str, transaction: Transaction) -> None:
    if transaction.variables.shown["transaction_read_only"] == "on":
        raise InvalidSql(f"cannot execute {what} in a read-only transaction", sqlstate="25006")


def _size(view: View) -> int:
    return len(view.sql) + sum(len(column.name) for column in view.columns)
