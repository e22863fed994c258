"""What DuckDB has room for, and what a query used, as its profile tells."""

from __future__ import annotations

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

PROFILING = {  # for one cursor
    "preserve_insertion_order": "false",  # or a LIMIT could gather its rows before it passed them on
    "enable_profiling": "'no_output'",
    "profiling_coverage": "'ALL'",
    "tracked_metrics": "['operator.*', '*.total_time']",
}
_PLANNING = ("planner", "optimizer", "physical_planner")
_NEVER = 2**62  # as the number of a query
_MARKER = re.compile(r"\(current_query_id\(\) != (\d+)\)")


class Room(NamedTuple):
    memory: float
    disk: float
    threads: int


def marker(number: int, is_private: bool) -> str:
    """A test that is always true. It is volatile, so DuckDB keeps it, but is computed once for each batch."""
    return f"current_query_id() != {_NEVER + 2 * number + is_private}"


@dataclass
class Usage:
    passed: Counter[int] = field(default_factory=Counter)  # the rows through each gauge
    # The elapsed time, less that of planning, of scans and of public steps. With threads it can be negative.
    seconds: float = 0

    def add(self, profile: str) -> None:
        found = json.loads(profile)
        planning = sum(found.get(step, {}).get("total_time", 0) for step in _PLANNING)
        self.seconds += found["query"]["total_time"] - planning
        for operator in found["operator"]:
            self._add(operator)

    def _add(self, operator: dict[str, Any]) -> bool:
        """Whether its rows have come through a private gauge."""
        is_private = sum(map(self._add, operator.get("children", ()))) > 0
        if not is_private:
            self.seconds -= operator["timing"]
        test = operator["extra_info"].get("Expression")  # a list, if it has several lines
        if found := _MARKER.fullmatch(str(test)):
            number, flag = divmod(int(found[1]) - _NEVER, 2)
            self.passed[number] += operator["intermediate_rows"]
            return bool(flag)
        return is_private
