"""A second workbench, for the statements that read made-up rows. It starts when the first one comes.

A workbench can read no file once it has started, so one that lacks a table is replaced.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from adapters.base import Control, obeying
from gateway.errors import GatewayError
from gateway.models.made_up.coded import coded_table
from gateway.models.made_up.recipes import Recipe
from gateway.util.waiting import Turns
from gateway.workbench import Workbench

_KEPT_BYTES, _KEPT_TABLES = 64_000_000, 100  # of the files that only earlier statements needed


class MadeUpStore:
    def __init__(self, folder: Path, public: Mapping[str, Path]) -> None:
        self._folder, self._public = folder, public
        self._numbers, self._turns = count(), Turns()
        self._lock = threading.Lock()  # guards the rest
        self._files: dict[Workbench | None, dict[str, Path]] = {None: {}}  # latest first
        self._current: Workbench | None = None
        self._users: Counter[Workbench] = Counter()  # the store itself counts as one of the current one's
        self._closed = False

    @contextmanager
    def workbench(self, tables: Mapping[str, Recipe | None], control: Control) -> Iterator[Workbench]:
        """A workbench that has all these tables. The tables without a recipe are public ones."""
        if (workbench := self._taken(tables)) is None:
            with self._turns.take("making", control), obeying(control):
                workbench = self._taken(tables) or self._replaced(self._files_for(tables))
        try:
            yield workbench
        finally:
            self._release(workbench)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for workbench in self._users:
                workbench.close()

    def _taken(self, names: Collection[str]) -> Workbench | None:
        with self._lock:
            files = self._files[self._current]
            is_whole = all(map(Path.exists, files.values()))  # or it could not start again
            if self._current is None or not (files.keys() >= set(names) and is_whole):
                return None
            self._users[self._current] += 1
            return self._current

    def _files_for(self, tables: Mapping[str, Recipe | None]) -> dict[str, Path]:
        earlier = {name: path for name, path in self._files[self._current].items() if path.exists()}
        files: dict[str, Path] = {}
        try:
            for name, recipe in tables.items():
                if recipe is None or name in earlier:
                    files[name] = earlier.get(name) or self._public[name]
                else:
                    files[name] = self._folder / f"made-up-{next(self._numbers)}.parquet"
                    coded_table(recipe).write_parquet(files[name], zoned=False)
        except BaseException:
            with self._lock:
                self._remove_unused(files)
            raise
        room = _KEPT_BYTES
        for name, path in earlier.items():
            if name not in files and len(files) < _KEPT_TABLES and (size := path.stat().st_size) <= room:
                files[name], room = path, room - size
        return files

    def _remove_unused(self, files: Mapping[str, Path]) -> None:
        used = (path for listed in (self._public, *self._files.values()) for path in listed.values())
        for path in set(files.values()).difference(used):
            path.unlink(missing_ok=True)

    def _replaced(self, files: dict[str, Path]) -> Workbench:
        with self._lock:
            if self._closed:
                raise GatewayError("the gateway is shutting down", sqlstate="57P01")
            old, new = self._current, Workbench(files)
            self._current, self._files[new], self._users[new] = new, files, 2
        if old:
            self._release(old)
        return new

    def _release(self, workbench: Workbench) -> None:
        with self._lock:
            self._users[workbench] -= 1
            if not self._users[workbench]:
                del self._users[workbench]
                workbench.close()
                self._remove_unused(self._files.pop(workbench))
