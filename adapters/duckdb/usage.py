"""What DuckDB has room for, and what a query used, as its profile tells."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any, NamedTuple

# For one cursor. Without the first, a LIMIT would gather all its rows before it passed one on.
PROFILING = {
    "preserve_insertion_order": "false",
    "enable_profiling": "'no_output'",
    "profiling_coverage": "'ALL'",
    "tracked_metrics": "['operator.*', '*.total_time']",
}
_PLANNING = ("planner", "optimizer", "physical_planner")
_STORED_INPUT = {  # for each operator that keeps rows, the child that they come from
    **dict.fromkeys(("HASH_GROUP_BY", "WINDOW", "ORDER_BY", "CTE", "CREATE_TABLE_AS"), 0),
    "HASH_JOIN": 1,
}


class Room(NamedTuple):
    memory: float
    disk: float
    threads: int


@dataclass
class Usage:
    passed: Counter[int] = field(default_factory=Counter)  # the rows that came through each size of LIMIT
    seconds: float = 0  # what is left of the elapsed time, without all the work that keeps no private row

    def add(self, profile: str, private: Container[int]) -> None:
        """Rows are private once they have come through a LIMIT of one of these sizes."""
        found = json.loads(profile)
        planning = sum(found.get(step, {}).get("total_time", 0) for step in _PLANNING)
        self.seconds += found["query"]["total_time"] - planning
        for operator in found["operator"]:
            self._add(operator, private)

    def _add(self, operator: dict[str, Any], private: Container[int]) -> bool:
        """Whether it gives private rows."""
        below = [self._add(child, private) for child in operator.get("children", ())]
        kind, limit = operator["type"], operator["extra_info"].get("Limit", "")
        if not (kind in _STORED_INPUT and below[_STORED_INPUT[kind]]):
            self.seconds -= operator["timing"]
        if kind == "STREAMING_LIMIT" and limit.isdecimal():
            self.passed[int(limit)] += operator["intermediate_rows"]
            return int(limit) in private or any(below)
        return any(below)
