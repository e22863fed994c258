"""pg_catalog and information_schema, made from the policy and answered in the workbench.

A statement is the catalog's if it names a catalog relation, or names no table but uses a system function or
type, as `SELECT version()` does. The parsed statement decides, never its text. It is translated for DuckDB,
node by node from an allow-list, with PostgreSQL's result names and types. The translation carries the rows
that it reads, so the workbench keeps nothing between statements. Translations and results are cached.

The layout of every relation and the signature of every function come from a real PostgreSQL, in `builtins/`.
To give a relation rows, edit `rows.py`, or `session_rows.py` if they depend on the session. To build a
function, edit `system.py` if it is about the session or the catalog, and otherwise `functions.py`. One with a
fixed result needs only its name in `signatures.py`. Then add a query to `tests/catalog/queries.sql`.

The tests create the same tables in a real PostgreSQL 15, and compare the answers to those queries, to what
real clients send, and to generated queries. `FUZZ_FACTOR=100 make test ARGS="tests/catalog tests/wire"`
generates a hundred times as many.
"""

from gateway.catalog.catalog import Catalog, CatalogQuery

__all__ = ["Catalog", "CatalogQuery"]
