"""What PostgreSQL 15 has built in: the layout of its catalog, its types, functions and keywords.

tests/catalog/dump_builtins.py writes the JSON files from a real server.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

Record = dict[str, Any]


def _load(name: str) -> list[Record]:
    names, *rows = json.loads((files(__package__) / f"{name}.json").read_bytes())
    return [dict(zip(names, row, strict=True)) for row in rows]


TYPES: dict[int, Record] = {type["oid"]: type for type in _load("types")}
TYPE_OIDS: dict[str, int] = {type["typname"]: oid for oid, type in TYPES.items()}
KEYWORDS: dict[str, Record] = {word: kind for kind in _load("keywords") for word in kind["words"].split()}
NEEDING_QUOTES = frozenset(word for word, kind in KEYWORDS.items() if kind["catcode"] != "U")


@cache
def functions() -> list[Record]:
    """Each has most of pg_proc's columns, and the texts that describe it. Few commands need them."""
    records = _load("functions")
    for function in records:
        types = [TYPES[oid]["display"] for oid in function["proargtypes"]]
        function["signature"] = f"{quote_ident(function['proname'])}({','.join(types)})"
        function["result"] = "SETOF " * function["proretset"] + TYPES[function["prorettype"]]["display"]
        for flag in ("proleakproof", "proisstrict", "proretset"):
            function[flag] = bool(function[flag])
        for key, usual in (("prosrc", function["proname"]), ("arguments", ", ".join(types))):
            function[key] = usual if function[key] is None else function[key]
        function["identity"] = function["identity"] or function["arguments"]
    return records


@cache
def overloads() -> dict[str, list[Record]]:
    by_name: dict[str, list[Record]] = {}
    for function in functions():
        by_name.setdefault(function["proname"], []).append(function)
    return by_name


@dataclass(frozen=True, slots=True)
class Attribute:
    name: str
    type: int
    not_null: bool = False
    modifier: int = -1
    comment: str | None = None


@dataclass(frozen=True, slots=True)
class PgRelation:
    oid: int
    schema: str
    name: str
    kind: str  # "r" for a table, "v" for a view
    attributes: tuple[Attribute, ...]
    comment: str | None = None
    readable: bool = True  # by an ordinary role
    definition: str | None = None  # of a temporary view


def _system_relation(place: int, record: Record) -> PgRelation:
    attributes = tuple(
        Attribute(name, TYPE_OIDS[type.rstrip("!")], not_null=type.endswith("!"))
        for name, type in (column.split(":") for column in record["columns"].split())
    )
    oid = record["oid"] or 12000 + place  # PostgreSQL's views have no fixed OIDs
    return PgRelation(
        oid, record["schema"], record["name"], record["kind"], attributes, readable=record["readable"]
    )


SYSTEM_RELATIONS: dict[tuple[str, str], PgRelation] = {
    (record["schema"], record["name"]): _system_relation(place, record)
    for place, record in enumerate(_load("relations"))
}


def quote_ident(name: str) -> str:
    """
    >>> [quote_ident(name) for name in ("age", "Age", "order")]
    ['age', '"Age"', '"order"']
    """
    if re.fullmatch("[a-z_][a-z0-9_]*", name) and name not in NEEDING_QUOTES:
        return name
    return '"' + name.replace('"', '""') + '"'


def split_names(text: str, separator: str) -> list[str]:
    """The identifiers in a list such as a search path or a qualified name, unquoted or folded.

    >>> split_names('Public."My.Table"', ".")
    ['public', 'My.Table']
    """
    parts = re.findall(rf'"((?:[^"]|"")*)"|([^"\s{separator}]+)', text)
    return [bare.lower() or quoted.replace('""', '"') for quoted, bare in parts]
