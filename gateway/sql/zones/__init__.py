"""A session's time zone. Engines run in UTC, so all that depends on the zone is written out in the tree.

Binding knows no zone. Before constants are folded, `in_zone` rewrites each operation on `timestamptz` that
PostgreSQL does on the session's clock; afterwards `with_plain_comparisons` takes the conversions off the
columns again where it can. A statement without such an operation keeps its tree, and so its stored answers.
"""
