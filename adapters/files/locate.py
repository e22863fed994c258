"""Finding the files that a path or a pattern names, and telling their format from their first bytes."""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence
from enum import Enum
from pathlib import Path

from adapters.base import SourceError


class NotInSource(SourceError):
    """A file, table or column that the policy names is not there."""


class FileFormat(Enum):
    CSV = "CSV"
    PARQUET = "Parquet"
    WORKBOOK = "workbook"
    DUCKDB = "DuckDB"


_FOREIGN = {
    b"%PDF-": "a PDF document",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
    b"SQLite format 3": "a SQLite database",
}


def find_files(folder: Path, pattern: str) -> list[Path]:
    """In a fixed order. A name that exists is never taken for a pattern."""
    if os.path.isdir(folder / pattern):
        raise NotInSource(f'{folder / pattern} is a folder; name its files, as in "{pattern}/*.parquet"')
    names = (
        [pattern] if os.path.exists(folder / pattern) else glob.glob(pattern, root_dir=folder, recursive=True)
    )
    files = [folder / name for name in sorted(set(names)) if os.path.isfile(folder / name)]
    if not files:
        raise NotInSource(f"there is no file {folder / pattern}; paths are relative to the policy")
    return files


def format_of(path: Path) -> FileFormat:
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from None
    if start[8:12] == b"DUCK" and b"\0" in start:
        return FileFormat.DUCKDB
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return FileFormat.WORKBOOK
    for magic, description in _FOREIGN.items():
        if start.startswith(magic):
            raise SourceError(f"{path} is {description}, which is not supported; save it as CSV or Parquet")
    is_parquet = path.suffix.lower() == ".parquet" or start.startswith(b"PAR1\x15")
    return FileFormat.PARQUET if is_parquet else FileFormat.CSV


def is_partitioned(pattern: str, files: Sequence[Path]) -> bool:
    """Whether the pattern reaches its files through folders named like `year=2024`."""
    return "*" in os.path.dirname(pattern) and all("=" in file.parent.name for file in files)
