"""`gateway check`: what in the data does not fit the policy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gateway.cli.common import ConfigOption
from gateway.cli.output import plain, print_table

if TYPE_CHECKING:
    from gateway.policy.schema import TableSchema


def check(config: ConfigOption = None) -> None:
    """Tell the owner what in the data does not fit the policy."""
    from gateway.policy import load_policy
    from gateway.source import open_source

    policy = load_policy(config)
    adapter, schema, warnings = open_source(policy)
    adapter.close()
    print("This report is for the owner alone: its counts are exact, and no budget pays for them.\n")
    print_table(("table", "protects", "max_rows", "columns"), map(_summary, schema.values()))
    print()
    for warning in warnings:
        print(f"warning: {plain(warning)}")
    count = {0: "no warnings", 1: "1 warning"}.get(len(warnings), f"{len(warnings)} warnings")
    print(f"The policy and its data load, with {count}.")


def _summary(table: TableSchema) -> tuple[object, ...]:
    if table.public:
        protects = "nobody (public)"
    elif table.via:
        protects = f"{table.entity}, through {table.via.table}"
    else:
        protects = f"{table.entity}, by {table.unit}" if table.unit else "each row"
    return table.name, protects, table.max_rows, len(table.columns)
