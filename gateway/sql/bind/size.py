"""How large a statement is once written out, found in one pass so that a vast one is refused at once.

The limit on expressions counts a WITH query at each use, and a column of a private subselect wherever it is
named. It counts the first operand of BETWEEN twice, that of `CASE x WHEN` once for each arm, and a result
column again where GROUP BY or ORDER BY names it. The input of ROLLUP, CUBE or GROUPING SETS counts once for
each set, unless it is a grouping across people with no other below it.
"""

from __future__ import annotations

from collections.abc import Mapping

from sqlglot import exp

from gateway.sql.parse import identifier_name, parts_of


def written_size(node: exp.Expr, commons: Mapping[str, int]) -> int:
    """A lower bound on the columns and constants to bind. `commons` has that of each WITH query.

    >>> from gateway.sql.parse import parse
    >>> written_size(parse("WITH t AS (SELECT x BETWEEN 1 AND 2) SELECT FROM t, t u").tree, {})
    8
    """
    if isinstance(node, exp.Literal | exp.Column | exp.Boolean | exp.Null | exp.Parameter):
        return 1
    if clause := node.args.get("with_"):
        commons = dict(commons)
        for named in clause.expressions:
            commons[identifier_name(named.args["alias"].this)] = written_size(named.this, commons)
    size = 0
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier) and not node.db:
        size = commons.get(identifier_name(node.this), 0)
    for child in parts_of(node):
        if child is not clause:
            size += written_size(child, commons) * (_uses(node) if child.arg_key == "this" else 1)
    return size


def _uses(node: exp.Expr) -> int:
    """How many times binding visits the node's first operand."""
    if isinstance(node, exp.Between):
        return 4 if node.args.get("symmetric") else 2
    if isinstance(node, exp.Case):
        return len(node.args["ifs"])
    if isinstance(node, exp.In) and isinstance(node.this, exp.Tuple):
        return len(node.expressions)
    return 1
