"""A text file's lines, whatever its compression, encoding and line endings."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast

from adapters.base import SourceError
from adapters.reading import Undecided

MAX_ROW_BYTES = 2_000_000
WESTERN = "windows-1252"
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UNDECODED = re.compile("[\udc80-\udcff]")
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}")  # Western words have few accents in a row


class TextFile:
    """Unless another encoding is named or marked, a line that is not UTF-8 is taken for Windows-1252."""

    def __init__(self, path: Path, encoding: str | None, label: str | None = None) -> None:
        self.path = path
        self.label = label or str(path)
        self.first_western_line: int | None = None
        self.fraction_read = 0.0
        with self.open() as file:
            self.gzipped = isinstance(file, gzip.GzipFile)
            self.encoding = _marked_encoding(file.read(64)) or encoding
        self._codec = codecs.lookup(self.encoding).name if self.encoding else None
        # A Western file that was saved again as UTF-8 must not turn into mojibake.
        self._falls_back = self._codec in (None, "cp1252", "iso8859-1")
        self.may_be_utf8 = self._falls_back or self._codec in ("utf-8", "utf-8-sig")

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        try:
            with self.path.open("rb") as self._raw:
                gzipped = self._raw.peek(2).startswith(b"\x1f\x8b")
                yield cast(BinaryIO, gzip.GzipFile(fileobj=self._raw)) if gzipped else self._raw
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise SourceError(f"{self.label} is a damaged or incomplete gzip file") from None
        except OSError as error:
            raise SourceError(f"cannot read {self.label}: {error.strerror}") from None

    @contextmanager
    def lines(self) -> Iterator[Iterator[str]]:
        codec = "utf-8-sig" if self.may_be_utf8 else self._codec
        with self.open() as file, io.TextIOWrapper(file, codec, "surrogateescape", newline="") as text:
            yield self._lines(text)

    def _lines(self, text: io.TextIOWrapper[BinaryIO]) -> Iterator[str]:
        size, number = self.path.stat().st_size, 0
        try:
            while line := text.readline(MAX_ROW_BYTES + 1):
                number += 1
                if len(line) > MAX_ROW_BYTES:
                    raise SourceError(
                        f"{self.label}, line {number:,}: longer than the limit of {MAX_ROW_BYTES:,} bytes"
                    )
                if not number % 4096:
                    self.fraction_read = self._raw.tell() / size
                yield line if line.isascii() or not _UNDECODED.search(line) else self._western(line, number)
        except UnicodeError:
            raise SourceError(f"{self.label} is cut short, or is not {self.encoding} text") from None

    def _western(self, line: str, number: int) -> str:
        if self._falls_back:
            content = line.encode("utf-8", "surrogateescape")
            if self.encoding or not _OTHER_SCRIPT.search(content):
                try:
                    line = content.decode(self._codec or WESTERN)
                except UnicodeDecodeError:
                    pass
                else:
                    self.first_western_line = self.first_western_line or number
                    return line
        tried = f"not {self.encoding}" if self.encoding else "neither UTF-8 nor Western European"
        raise Undecided(f"{self.label}, line {number:,}: the text is {tried}", "encoding", *self._guesses())

    def _guesses(self) -> list[str]:
        from charset_normalizer import from_bytes

        with self.open() as file:
            lines = islice(iter(lambda: file.readline(4096), b""), 200_000)
            sample = b"".join(islice((line for line in lines if not line.isascii()), 200))
        usual = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"]
        matches = from_bytes(sample, cp_isolation=[*usual, "cp932", "gb18030", "cp949", "big5", "mac_roman"])
        return [match.encoding for match in matches][:3] or [WESTERN]


def _marked_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if min(even, odd) == 0 and max(even, odd) > len(start) / 4:
        return "utf-16-le" if odd else "utf-16-be"
    return None
