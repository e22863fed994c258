"""Walking and rewriting trees, for any kind of node."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from operator import is_
from typing import Any, TypeVar, cast

from adapters.tree import Column, Expr, Literal, Node, Relation, Rows, Scan

N = TypeVar("N", bound=Node)

_LEAVES = (Column, Literal, Scan, Rows)  # a table's own columns are not parts of it
_PLAIN = {"type", "op", "position"}  # fields that never hold a node


@cache
def _fields(kind: Any) -> tuple[str, ...]:
    return () if kind in _LEAVES else tuple(name for name in kind.__dataclass_fields__ if name not in _PLAIN)


def _collect(value: object, found: list[Node]) -> None:
    if type(value) is tuple:
        for item in value:
            _collect(item, found)
    elif isinstance(value, Node):
        found.append(value)


def children(node: Node) -> list[Node]:
    found: list[Node] = []
    for name in _fields(cast(Any, type(node))):
        _collect(getattr(node, name), found)
    return found


def walk(node: Node, *, into: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Every node, parents first, without going below those that `into` rejects."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        if type(current) not in _LEAVES and (into is None or into(current)):
            pending += reversed(children(current))


def _mapped(value: Any, change: Callable[[Any], Node]) -> Any:
    if type(value) is tuple:
        items = [_mapped(item, change) for item in value]
        return value if all(map(is_, items, value)) else tuple(items)
    return change(value) if isinstance(value, Node) else value


def map_children(node: N, change: Callable[[Any], Node]) -> N:
    """The node with each child changed; the very same object if none did."""
    changed = {}
    for name in _fields(cast(Any, type(node))):
        old = getattr(node, name)
        if (new := _mapped(old, change)) is not old:
            changed[name] = new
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
    return changed


def substitute(node: N, replacements: Mapping[Any, Expr]) -> N:
    """Replace whole expressions, outermost first. What is put in is not looked at again."""
    kinds = {type(key) for key in replacements}

    def visit(current: Any) -> Any:
        if type(current) in kinds and current in replacements:
            return replacements[current]
        return map_children(current, visit)

    return visit(node) if replacements else node


def free_columns(node: Node) -> set[Column]:
    """The columns that a node uses and that no relation inside it defines."""
    used: set[Column] = set()
    defined: set[Column] = set()
    for current in walk(node):
        if isinstance(current, Column):
            used.add(current)
        elif isinstance(current, Relation):
            defined.update(current.columns)
    return used - defined
