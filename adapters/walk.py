"""Walking and rewriting trees, for any kind of node."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from adapters.tree import Column, Expr, Node, Relation

N = TypeVar("N", bound=Node)


def _collect(value: object, found: list[Node]) -> None:
    if isinstance(value, Node):
        found.append(value)
    elif type(value) is tuple:
        for item in value:
            _collect(item, found)


def children(node: Node) -> list[Node]:
    found: list[Node] = []
    for name in node.__dataclass_fields__:
        _collect(getattr(node, name), found)
    return found


def walk(node: Node, *, into: Callable[[Node], bool] = lambda _: True) -> Iterator[Node]:
    """Every node, parents first, without going below those that `into` rejects."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        if type(current) is not Column and into(current):
            pending.extend(reversed(children(current)))


def _mapped(value: Any, change: Callable[[Any], Node]) -> Any:
    if isinstance(value, Node):
        return change(value)
    if type(value) is tuple:
        items = [_mapped(item, change) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else tuple(items)
    return value


def map_children(node: N, change: Callable[[Any], Node]) -> N:
    """The node with each child changed; the very same object if none did."""
    old = [getattr(node, name) for name in node.__dataclass_fields__]
    new = [_mapped(value, change) for value in old]
    return node if all(a is b for a, b in zip(new, old, strict=True)) else type(node)(*new)


def rewrite(node: N, change: Callable[[Any], Any]) -> N:
    """Apply `change` to every node, children first."""
    changed: N = change(map_children(node, lambda child: rewrite(child, change)))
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
