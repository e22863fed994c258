"""How deep Spark's expressions can become.

Spark walks them by recursion, also as it sends tasks to the executors. A stage that gets no rows is never
sent, so a stack that overflowed there would show that a row exists. EXPLAIN does not get that far.
"""

from __future__ import annotations

import re
from itertools import accumulate

from adapters.tree import Call, Filter, Relation
from adapters.walk import walk

MOST_CHECKED = 200
MOST_RUN = 300  # with what a mechanism adds; on a stack of 1 MB, 400 conditions run and 1,000 do not
_STEPS = {"(": 1, "CASE": 1, ")": -1, "END": -1}


class Nesting:
    def __init__(self, tree: Relation) -> None:
        # The optimiser may join all conditions into one chain, with a level for each.
        nodes = {id(node): node for node in walk(tree)}.values()
        self._conditions = sum(
            len(node.args) - 1
            if isinstance(node, Call) and node.op in ("and", "or")
            else isinstance(node, Filter)
            for node in nodes
        )
        self._columns: dict[str, int] = {}
        self._deepest = 0

    @property
    def levels(self) -> int:
        return self._conditions + self._deepest

    def measure(self, sql: str) -> int:
        """The depth of an expression, with each column's definition put in its place."""
        words = re.findall(r"[()]|\bCASE\b|\bEND\b|\bc\d+\b", re.sub(r"'[^']*'|`[^`]*`", "", sql))
        depths = accumulate(_STEPS.get(word, 0) for word in words)
        depth = max(
            (at + self._columns.get(word, 0) for word, at in zip(words, depths, strict=True)), default=0
        )
        self._deepest = max(self._deepest, depth)
        return depth

    def define(self, name: str, sql: str) -> None:
        self._columns[name] = max(self.measure(sql), self._columns.get(name, 0))
