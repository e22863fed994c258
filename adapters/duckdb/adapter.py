"""An in-memory DuckDB that holds the policy's tables. It is filled, then locked, then queried."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import duckdb

from adapters.base import (
    Control,
    EngineError,
    Interrupted,
    NotInSource,
    OutOfMemory,
    SourceError,
    SourceUnavailable,
)
from adapters.duckdb.cells import literal, quote
from adapters.duckdb.expressions import SETTINGS, from_engine_rows
from adapters.duckdb.load.detect import Detected, detect_types
from adapters.duckdb.load.origins import SOURCE, DatabaseTable, Origin, ParquetFiles, fetch_row
from adapters.duckdb.load.sheets import TextFiles
from adapters.duckdb.load.specs import Loaded, TableSpec
from adapters.duckdb.load.tables import load_table
from adapters.duckdb.load.units import Links, along, with_unit
from adapters.duckdb.relations import View, render
from adapters.duckdb.speed import fix_plans
from adapters.duckdb.usage import PROFILING, Room, Usage
from adapters.duckdb.watchdog import Watchdog
from adapters.files.locate import FileFormat, find_files, format_of, is_partitioned
from adapters.live import SourceColumn
from adapters.progress import Progress, unseen
from adapters.reading import Reading
from adapters.scratch import Scratch
from adapters.tree import UNIT_ID, Materialised, Relation
from adapters.types import Row, Type

_SWITCHED_OFF = (
    "autoinstall_known_extensions",
    "autoload_known_extensions",
    "allow_community_extensions",
    "allow_persistent_secrets",
    "python_enable_replacements",
    "enable_external_file_cache",  # each file is read once
)
_MOST_COPIED = 50_000_000  # rows; a larger table would delay the start by minutes
_THREAD_BYTES = 250e6  # under fixed plans, so that the buffers of many threads leave room for rows
_ROOM = "SELECT parse_formatted_bytes(current_setting('memory_limit')), current_setting('threads')"
_NO_PROGRESS_BAR = ("SET enable_progress_bar_print = false", "SET enable_progress_bar = false")


class DuckDBAdapter:
    def __init__(self, memory_limit: str | None = None, progress: Progress = unseen) -> None:
        self._progress = progress
        self._folder = Scratch("gateway-")
        self._scratch = self._folder.path
        self.views: dict[str, View] = {}
        self._check = "DESCRIBE"
        self._public: set[str] = set()
        self._database: Path | None = None
        self._as_attached: os.stat_result | None = None
        config: dict[str, str | bool | int | float | list[str]] = dict.fromkeys(_SWITCHED_OFF, False)
        config["temp_directory"] = str(self._scratch / "spill")
        if memory_limit:
            config["memory_limit"] = memory_limit
        with _reading("the data"):
            self._connection = duckdb.connect(":memory:", config=config)
            for statement in (*SETTINGS, *_NO_PROGRESS_BAR, "CREATE SCHEMA store"):
                self._connection.execute(statement)
            memory, threads = fetch_row(self._connection, _ROOM)
            free = shutil.disk_usage(self._scratch).free
        # Before any row is loaded, and roughly, so that it tells of none.
        self.room = Room(memory, 2 ** free.bit_length() / 2, threads)
        self._watchdog = Watchdog(self._connection)

    def attach(self, database: Path) -> None:
        """Open a DuckDB file read-only. While it is open, no other process can write to it."""
        if not os.path.isfile(database):
            raise NotInSource(f"there is no file {database}; paths are relative to the policy")
        with _reading(str(database)):
            self._connection.execute(f"ATTACH {literal(database)} AS {SOURCE} (TYPE duckdb, READ_ONLY)")
            self._as_attached = database.stat()
        self._database = database

    def open_table(self, name: str) -> Origin:
        if self._database is None:
            raise NotInSource(f'there is no database in which to find the table "{name}"')
        with _reading(f'the table "{name}" of {self._database}'):
            return DatabaseTable(self._connection, self._database, name)

    def open_files(self, folder: Path, pattern: str, reading: Reading, names: Collection[str]) -> Origin:
        """`names` are the columns that the caller expects, by which a header is known."""
        paths = find_files(folder, pattern)
        formats = {format_of(path) for path in paths}
        if FileFormat.DUCKDB in formats:
            raise NotInSource(f"{folder / pattern} is a DuckDB file; name it as the policy's source instead")
        if len(formats) > 1 and FileFormat.PARQUET in formats:
            raise SourceError(f"{folder / pattern} matches both Parquet and other files; narrow the pattern")
        with _reading(str(folder / pattern)):
            if FileFormat.PARQUET in formats:
                return ParquetFiles(self._connection, paths, hive=is_partitioned(pattern, paths))
            return TextFiles(self._connection, paths, reading, names, self._scratch, self._progress)

    def detect(
        self,
        files: TextFiles,
        columns: Sequence[SourceColumn],
        tolerance: float = 0,
        missing: Mapping[str, tuple[str, ...]] | None = None,
    ) -> list[Detected]:
        """The types that the cells suggest. Only the owner may see those of a private table."""
        with _reading(files.label):
            return detect_types(self._connection, files, columns, tolerance, missing or {})

    def load(self, table: TableSpec) -> Loaded:
        """Make the table reachable by a `Scan`."""
        with _reading(table.origin.label):
            self.views[table.name], loaded = load_table(self._connection, table, self._progress)
        if table.public:
            self._public.add(table.name)
        return loaded

    def owner_rows(self, sql: str) -> list[Row]:
        """Exact rows, for drafting a policy. The text is the gateway's own."""
        with _reading("the data"):
            return self._connection.execute(sql).fetchall()

    def count_repeats(self, table: str, column: str) -> int:
        """How many rows have a value that an earlier row has."""
        return self._count(table, f"SELECT count({quote(column)}) - count(DISTINCT {quote(column)})")

    def count_without_unit(self, table: str, links: Links, unit: str) -> int:
        """How many rows reach no `unit` along the links."""
        return self._count(table, f"SELECT count(*) - count(t{len(links)}.{quote(unit)})", links)

    def _count(self, table: str, select: str, links: Links = ()) -> int:
        with _reading(f'the table "{table}"'):
            return int(fetch_row(self._connection, f"{select} FROM {along(table, links)}")[0])

    def store_units(self, table: str, links: Links, unit: str) -> bool:
        """Whether a `Scan` may now name `UNIT_ID`. Call it before any statement runs."""
        view, file = self.views[table], self._scratch / f"units {list(self.views).index(table)}.duckdb"
        if UNIT_ID in view.values or self._count(table, "SELECT count(*)") > _MOST_COPIED:
            return False
        with _reading(f'the table "{table}"'):
            self.views[table] = with_unit(self._connection, table, view, links, unit, file)
        return True

    def lock(self, *, fixed_plans: bool = False) -> None:
        """From now on the engine opens no file outside its scratch folder, and its settings are fixed."""
        if fixed_plans:
            fix_plans(self._connection)
            self._check = "PREPARE checked AS"  # it also plans, which now depends on no row
            threads = min(self.room.threads, max(1, int(self.room.memory // _THREAD_BYTES)))
            self._connection.execute(f"SET GLOBAL threads = {threads}")
            self.room = self.room._replace(threads=threads)
            self._connection.execute(f"SET GLOBAL allowed_configs = {list(PROFILING)}")
        self._connection.execute(f"SET GLOBAL allowed_directories = [{literal(self._scratch)}]")
        self._connection.execute("SET GLOBAL enable_external_access = false")
        self._connection.execute("SET GLOBAL lock_configuration = true")

    def column_types(self, table: str) -> dict[str, Type]:
        return dict(self.views[table].types)

    def check(self, tree: Relation) -> None:
        self._fetch(f"{self._check} {render(tree, self.views)}", Control())

    def run(self, tree: Relation, control: Control) -> list[Row]:
        rows = self._fetch(render(tree, self.views), control)
        return from_engine_rows(rows, [column.type for column in tree.columns])

    @contextmanager
    def snapshot(self, control: Control) -> Iterator[Statement]:
        with ExitStack() as stack:
            yield Statement(self, self._watchdog, control, stack)

    def probe(self, table: str, control: Control) -> None:
        self._folder.keep()
        if self._database and (then := self._as_attached):
            with suppress(OSError):  # a file that was moved or deleted stays open as it was
                now = self._database.stat()
                if os.path.samestat(now, then) and now.st_mtime_ns != then.st_mtime_ns:
                    raise SourceUnavailable(f"{self._database} was written to while open; reload the gateway")
        with suppress(duckdb.Error):  # such as a lack of memory, which scans can cause
            try:
                with self._watchdog.cursor(control) as cursor:
                    cursor.execute(f"DESCRIBE {quote(table)}")
            except duckdb.FatalException:
                raise SourceUnavailable("DuckDB has had a fatal error; reload the gateway") from None

    def export(self, table: str, path: Path) -> None:
        if table not in self._public:
            raise ValueError(f"{table} is not a public table")
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            written = Path(folder) / "table.parquet"
            self._fetch(f"COPY (FROM {quote(table)}) TO {literal(written)} (FORMAT parquet)", Control())
            shutil.move(written, path)

    def close(self) -> None:
        self._watchdog.close()
        self._connection.close()
        self._folder.close()

    def _fetch(self, sql: str, control: Control) -> list[Row]:
        with _running(self._watchdog, control), self._watchdog.cursor(control) as cursor:
            return cursor.execute(sql).fetchall()


class Statement:
    """Runs one statement's trees on one cursor, whose temporary tables no other can see."""

    def __init__(
        self, adapter: DuckDBAdapter, watchdog: Watchdog, control: Control, stack: ExitStack
    ) -> None:
        self._adapter, self._watchdog = adapter, watchdog
        self._cursor = cache(lambda: stack.enter_context(watchdog.cursor(control)))
        self._kept: dict[int, Materialised] = {}  # holding a node keeps its id from being used again
        self._is_profiled = False
        self._usage = Usage()

    def profile(self) -> None:
        """From now on, note what each tree uses. The plans must be fixed."""
        self._cursor().execute("; ".join(f"SET SESSION {name} = {to}" for name, to in PROFILING.items()))
        self._is_profiled = True

    def take_usage(self) -> Usage:
        """Since it was last taken."""
        usage, self._usage = self._usage, Usage()
        return usage

    def check(self, tree: Relation) -> None:
        self._adapter.check(tree)

    def run(self, tree: Relation, control: Control) -> list[Row]:
        with _running(self._watchdog, control):
            rows = self._execute(render(tree, self._adapter.views, self._keep))
        return from_engine_rows(rows, [column.type for column in tree.columns])

    def _keep(self, node: Materialised) -> str:
        name = f'temp.main."kept {id(node)}"'
        if id(node) not in self._kept:
            sql = render(node.input, self._adapter.views, self._keep, to_fetch=False)
            self._execute(f"CREATE TEMP TABLE {name} AS {sql}")
            self._kept[id(node)] = node
        return name

    def _execute(self, sql: str) -> list[Row]:
        rows = self._cursor().execute(sql).fetchall()
        if self._is_profiled:
            self._usage.add(self._cursor().get_profiling_information())
        return rows


@contextmanager
def _running(watchdog: Watchdog, control: Control) -> Iterator[None]:
    control.check()
    try:
        yield
    except duckdb.Error as error:
        control.check()
        if watchdog.closed:
            raise Interrupted(timed_out=False) from None
        if isinstance(error, duckdb.OutOfMemoryException):
            raise OutOfMemory(str(error)) from None
        advice = "; DuckDB answers nothing more until the gateway is reloaded"
        raise EngineError(f"{error}{advice * isinstance(error, duckdb.FatalException)}") from None


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise SourceError(f"there is not enough memory to load {what}; raise server.memory_limit") from None
    except duckdb.Error as error:
        cause = str(error).split("\n")[0]
        if "Could not set lock" in cause:
            cause = "another process has it open for writing; close that one, or serve a copy"
        raise SourceError(f"cannot read {what}: {cause}") from None
    except OSError as error:
        raise SourceError(f"cannot load {what}: {error}") from None
