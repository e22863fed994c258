"""Walking and rewriting trees, for any kind of node."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from operator import is_
from typing import Any, TypeVar

from adapters.base import checkpoint
from adapters.tree import Column, Expr, Literal, Node, Relation, Rows, Scan, Window

N = TypeVar("N", bound=Node)

_LEAVES = {Column, Literal, Scan, Rows}  # a table's own columns are not parts of it
_PLAIN = {"type", "op", "position"}  # fields that never hold a node


class _Fields(dict[type[Node], tuple[str, ...]]):
    """For each kind of node, the fields that may hold others."""

    def __missing__(self, kind: type[Node]) -> tuple[str, ...]:
        names = () if kind in _LEAVES else kind.__dataclass_fields__
        return self.setdefault(kind, tuple(name for name in names if name not in _PLAIN))


_FIELDS = _Fields()


def _collect(values: tuple[Any, ...], found: list[Node]) -> None:
    for value in values:
        if isinstance(value, Node):
            found.append(value)
        elif type(value) is tuple:
            _collect(value, found)


def children(node: Node) -> list[Node]:
    found: list[Node] = []
    for name in _FIELDS[type(node)]:
        if isinstance(value := getattr(node, name), Node):
            found.append(value)
        elif type(value) is tuple:
            _collect(value, found)
    return found


def walk(node: Node, *, into: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Every node, parents first, without going below those that `into` rejects."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        if type(current) not in _LEAVES and (into is None or into(current)):
            checkpoint()
            pending += reversed(children(current))


def _mapped(values: tuple[Any, ...], change: Callable[[Any], Node]) -> tuple[Any, ...]:
    items = [
        change(value)
        if isinstance(value, Node)
        else _mapped(value, change)
        if type(value) is tuple
        else value
        for value in values
    ]
    return values if all(map(is_, items, values)) else tuple(items)


def map_children(node: N, change: Callable[[Any], Node]) -> N:
    """The node with each child changed; the very same object if none did."""
    if type(node) in _LEAVES:
        return node
    checkpoint()
    changed: dict[str, Any] = {}
    for name in _FIELDS[type(node)]:
        if isinstance(old := getattr(node, name), Node):
            if (new := change(old)) is not old:
                changed[name] = new
        elif type(old) is tuple and (items := _mapped(old, change)) is not old:
            changed[name] = items
    if not changed:
        return node
    return type(node)(
        *[changed[name] if name in changed else getattr(node, name) for name in node.__dataclass_fields__]
    )


def rewrite(node: N, change: Callable[[Any], Any]) -> N:
    """Apply `change` to every node, children first."""

    def visit(current: Any) -> Any:
        return change(current if type(current) in _LEAVES else map_children(current, visit))

    changed: N = visit(node)
    # It refers to itself, so all that it can reach would wait for the garbage collector.
    visit = None  # type: ignore[assignment]
    return changed


def substitute(node: N, replacements: Mapping[Any, Expr]) -> N:
    """Replace whole expressions, outermost first. What is put in is not looked at again."""
    kinds = {type(key) for key in replacements}

    def visit(current: Any) -> Any:
        if type(current) in kinds and current in replacements:
            return replacements[current]
        return map_children(current, visit)

    changed: N = visit(node) if replacements else node
    # As in `rewrite`, this ends a cycle of references.
    visit = None  # type: ignore[assignment]
    return changed


def free_columns(node: Node) -> set[Column]:
    """The columns that a node uses and that no relation inside it defines."""
    if type(node) is Column:
        return {node}
    used: set[Column] = set()
    defined: set[Column] = set()
    for current in walk(node):
        if isinstance(current, Column):
            used.add(current)
        elif isinstance(current, Relation):
            defined.update(current.columns)
    return used - defined


def window_run(top: Window) -> list[Window]:
    """The windows from this one down that read none of one another, lowest first."""
    run, used = [top], free_columns(top.over)
    while isinstance(below := run[-1].input, Window) and below.output not in used:
        run.append(below)
        used |= free_columns(below.over)
    return run[::-1]
