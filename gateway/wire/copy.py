"""Rows as COPY ... TO STDOUT writes them, in text, CSV or binary: one CopyData message for each."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import UTC, tzinfo
from typing import Any

from gateway.formats.values import printer
from gateway.result import ResultColumn
from gateway.sql.utility.commands import CopyOptions
from gateway.wire import backend
from gateway.wire.binary import BINARY, encoder

_SIGNATURE = b"PGCOPY\n\xff\r\n\0" + bytes(8)  # then no flags and no extension
_ESCAPES = {"\\": "\\\\", "\b": "\\b", "\f": "\\f", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\v": "\\v"}


class BinaryWriter:
    def __init__(self, columns: Sequence[ResultColumn]) -> None:
        self._encoders = [encoder(column.oid, BINARY) for column in columns]
        # PostgreSQL sends the signature in one message with the first row, and ADBC counts on that.
        self._prefix = _SIGNATURE

    def start(self) -> bytes:
        return backend.copy_out(True, len(self._encoders))

    def rows(self, rows: Sequence[tuple[Any, ...]]) -> bytes:
        count = len(self._encoders).to_bytes(2)
        return b"".join([self._message(count + body) for body in backend.fields_of(rows, self._encoders)])

    def end(self) -> bytes:
        return self._message(b"\xff\xff") + backend.COPY_DONE

    def _message(self, body: bytes) -> bytes:
        prefix, self._prefix = self._prefix, b""
        return backend.message(b"d", prefix + body)


class TextWriter:
    def __init__(self, columns: Sequence[ResultColumn], options: CopyOptions, zone: tzinfo = UTC) -> None:
        self._columns = columns
        self._options = options
        self._fields = [
            (
                printer(column.oid, zone),
                self._protector(options.force_quote is None or column.name in options.force_quote),
            )
            for column in columns
        ]

    def start(self) -> bytes:
        start = backend.copy_out(False, len(self._columns))
        if not self._options.header:
            return start
        protect = self._protector(forced=False)
        return start + self._line([protect(column.name) for column in self._columns])

    def rows(self, rows: Sequence[tuple[Any, ...]]) -> bytes:
        null, lines = self._options.null, []
        for row in rows:
            pairs = zip(row, self._fields, strict=True)
            lines.append(
                self._line([null if v is None else protect(show(v)) for v, (show, protect) in pairs])
            )
        return b"".join(lines)

    def end(self) -> bytes:
        return backend.COPY_DONE

    def _line(self, fields: Sequence[str]) -> bytes:
        return backend.message(b"d", (self._options.delimiter.join(fields) + "\n").encode("utf-8", "replace"))

    def _protector(self, forced: bool) -> Callable[[str], str]:
        options = self._options
        if options.format == "text":
            escapes = str.maketrans({options.delimiter: "\\" + options.delimiter} | _ESCAPES)
            return lambda text: text.translate(escapes)
        quote = options.quote
        escapes = str.maketrans({mark: options.escape + mark for mark in (quote, options.escape)})
        special = re.compile(f"[\r\n{re.escape(options.delimiter + quote)}]").search
        # Alone on a line, a bare \. would read as the end of the data.
        ambiguous = {options.null, "\\."} if len(self._columns) == 1 else {options.null}
        return lambda text: (
            quote + text.translate(escapes) + quote if forced or text in ambiguous or special(text) else text
        )


def copy_writer(
    columns: Sequence[ResultColumn], options: CopyOptions, zone: tzinfo = UTC
) -> BinaryWriter | TextWriter:
    return BinaryWriter(columns) if options.format == "binary" else TextWriter(columns, options, zone)
