"""Reading `gateway.toml`."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from charset_normalizer import from_bytes
from pydantic import ValidationError

from gateway.errors import UsageError
from gateway.policy import model
from gateway.policy.fields import Mistake, shown, suggestion
from gateway.policy.model import AnalystPolicy, Policy, PolicyFile, ServerPolicy
from gateway.policy.sso import check_sso
from gateway.policy.tables import resolve_tables

DEFAULT_NAME = "gateway.toml"
MAX_BYTES = 16 * 2**20
MAX_MISTAKES_SHOWN = 10
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")


def load_policy(path: Path | None = None) -> Policy:
    """The policy at `path`, or else at `$GATEWAY_CONFIG`, or else in `./gateway.toml`."""
    path = policy_path(path)
    document = _parse(path, _read(path))
    try:
        return _resolve(path, PolicyFile.model_validate(document))
    except ValidationError as error:
        # A misspelt key is often the cause of a missing one, so it comes first.
        found = sorted(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
        mistakes = [_explain(item) for item in found[:MAX_MISTAKES_SHOWN]]
    except Mistake as mistake:
        mistakes = [mistake]
    raise UsageError("\n".join(f"{path}: {mistake}" for mistake in mistakes))


def policy_path(path: Path | None) -> Path:
    path = Path(os.path.abspath(os.path.expanduser(path or os.environ.get("GATEWAY_CONFIG") or DEFAULT_NAME)))
    return path / DEFAULT_NAME if os.path.isdir(path) else path


def read_setting(key: str, value: object) -> Any:
    """One key of a table's `read`, checked as it would be in a policy."""
    try:
        return getattr(model.ReadPolicy.model_validate({key: value}), key)
    except ValidationError as error:
        found = error.errors()[0]
        cause = found["ctx"]["error"] if "ctx" in found else _unknown_key(("tables", "", "read", key))
        raise UsageError(f"read.{key}: {cause}") from None


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise UsageError(
            f"there is no policy at {path}",
            hint="Draft one with `gateway init FILE`, name one with --config, or try `gateway demo`.",
        ) from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise UsageError(f"{path} is larger than {MAX_BYTES // 2**20} MB, the limit for a policy")
    return decoded(content, path)


def decoded(content: bytes, path: Path) -> str:
    """The text of a file that the owner wrote."""
    match = from_bytes(content, cp_isolation=["utf_8", "utf_16"]).best()  # PowerShell writes UTF-16
    if match is None:
        line = content.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise UsageError(f"{path}: line {line} is not UTF-8", hint="Save the file as UTF-8.")
    return str(match)


def _parse(path: Path, text: str) -> dict[str, Any]:
    try:
        document = tomllib.loads(text, parse_float=Decimal)
        _check_integers(document)
        return document
    except RecursionError:
        raise UsageError(f"{path}: lists or tables are nested too deeply") from None
    except (ValueError, ArithmeticError) as error:
        cause = error if isinstance(error, tomllib.TOMLDecodeError) else "a number is far too large"
        raise UsageError(f"{path} is not valid TOML: {cause}", hint=_syntax_hint(text, str(error))) from None


def _check_integers(value: object) -> None:
    """`tomllib` limits the digits of decimal integers only, and Python cannot print a longer one."""
    if isinstance(value, int) and value.bit_length() > 1400:
        raise OverflowError
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_integers(item)


def _syntax_hint(text: str, message: str) -> str | None:
    """A likely cause. The line itself is not quoted, since it may hold a password."""
    place = re.search(r"at line (\d+)", message)
    line = text.split("\n")[int(place[1]) - 1] if place else text
    causes = {  # those that cannot be seen come first
        "[\u00a0\u200b\u202f\ufeff]": "Remove the no-break space or other invisible character.",
        "\0": "Save the file as UTF-8.",
        "\r(?!\n|$)": "Save the file with LF or CRLF line endings.",
        "[“”‘’]": 'Use straight quotes (").',
        r'"[^"]*\\': "Write a path with / or in single quotes.",
        r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
        r"=\s*\d+,\d": "Write numbers with a decimal point and without commas: 0.5, 500_000.",
        r"=\s*(?!true|false)[A-Za-z]": "Put text in quotes.",
    }
    return next((hint for pattern, hint in causes.items() if re.search(pattern, line)), None)


def _explain(error: Mapping[str, Any]) -> Mistake:
    key = tuple(str(part) for part in error["loc"])
    match error["type"]:
        case "extra_forbidden":
            return Mistake(key, _unknown_key(key))
        case "missing":
            return Mistake(key, "this key is missing" if len(key) > 1 else "this section is missing")
        case "value_error":
            return Mistake(key, str(error["ctx"]["error"]))
        case "path_type":
            return Mistake(key, f"expected a path in quotes, found {shown(error['input'])}")
    return Mistake(key, f"expected a table of keys, as in {_example(key)}, found {shown(error['input'])}")


def _example(key: tuple[str, ...]) -> str:
    if len(key) == 4:
        return "{ min = 0, max = 100 } or {}"
    if key[2:] == ("unit_via",):
        return '{ column = "visit_id", table = "visits", key = "visit_id" }'
    return f"[{'.'.join(key)}]"


def _unknown_key(key: tuple[str, ...]) -> str:
    section: type[model.Section]
    match key:
        case ("tables", _, "pmw", _):
            section = model.PmwPolicy
        case ("tables", _, "publish", _):
            section = model.PublishPolicy
        case ("caps", _, _):
            section = model.CapPolicy
        case ("sso", _):
            section = model.SsoPolicy
        case ("tables", _, "read", _):
            return _unknown_among(key[-1], model.ReadPolicy)
        case ("tables", name, word) if word in model.ReadPolicy.model_fields:
            return f"write read.{word} here, or put the key under [tables.{name}.read]"
        case ("tables", _, "columns", _, _):
            section = model.ColumnPolicy
        case ("tables", _, "unit_via", _):
            section = model.ViaPolicy
        case ("tables", _, _):
            section = model.TablePolicy
        case ("budget", _):
            section = model.BudgetPolicy
        case ("analyst", _):
            section = AnalystPolicy
        case ("server", _):
            section = ServerPolicy
        case _:
            section = PolicyFile
    if key[-1] in (
        "source",
        "ledger",
        "data_version",
        "refresh",
        "sealed_through",
        "seal_after",
        "time_zone",
    ):
        return "this key belongs at the top of the file, before the first [section]"
    return _unknown_among(key[-1], section)


def _unknown_among(word: str, section: type[model.Section]) -> str:
    known = list(section.model_fields)
    return f"unknown key{suggestion(word, known) or '; expected one of ' + ', '.join(known)}"


def _resolve(path: Path, file: PolicyFile) -> Policy:
    tables = resolve_tables({name: _on_clock(it, file.time_zone) for name, it in file.tables.items()})
    _check_seal(file, tables)
    _check_caps(file, tables)
    source = _expand(("source",), file.source) if file.source else None
    url = source if source and _URL.match(source) else None
    for name, table in tables.items():
        key = ("tables", name)
        if table.source_table and not url:
            raise Mistake((*key, "source_table"), "this key is only for a source that is a URL")
        if table.file is not None:
            located = _expand((*key, "file"), table.file)
            if not url and (remote := _URL.match(located)):
                expected = "the path of a CSV file, a Parquet file or a workbook"
                raise Mistake((*key, "file"), f"{remote[0]} files are not supported; expected {expected}")
            tables[name] = table.model_copy(update={"file": located})
        elif source is None:
            raise Mistake(key, 'expected file = "...", or a source at the top of the policy')
    return Policy(
        path=path,
        source=path.parent / source if source and not url else None,
        source_url=url,
        refresh=file.refresh,
        ledger=_ledger(path.parent, file.ledger),
        data_version=file.data_version,
        budget=file.budget,
        analyst=_analyst(file),
        server=_server(path.parent, file.server),
        tables=tables,
        sealed_through=file.sealed_through,
        seal_after=file.seal_after,
        time_zone=file.time_zone,
        caps=file.caps,
        sso=file.sso and _sso(file.sso, tables),
    )


def _on_clock(table: model.TablePolicy, zone: str) -> model.TablePolicy:
    """The table with those bounds and values that have an offset put on the zone's clock, as its rows are."""

    def local(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(local, value))
        if isinstance(value, datetime) and value.tzinfo and 1 < value.year < 9999:
            return value.astimezone(ZoneInfo(zone)).replace(tzinfo=None)
        return value

    if zone == "UTC":
        return table
    columns = {
        name: it.model_copy(update={key: local(getattr(it, key)) for key in it.model_fields_set})
        for name, it in table.columns.items()
    }
    return table.model_copy(update={"columns": columns})


def _check_caps(file: PolicyFile, tables: Mapping[str, model.TablePolicy]) -> None:
    private = [name for name, table in tables.items() if not table.public]
    for name, cap in file.caps.items():
        if not cap.tables:
            raise Mistake(("caps", name, "tables"), "expected at least one table")
        for table in (table for table in cap.tables if table not in private):
            problem = f"there is no private table named {table[:100]!r}{suggestion(table, private)}"
            raise Mistake(("caps", name, "tables"), problem)


def _check_seal(file: PolicyFile, tables: Mapping[str, model.TablePolicy]) -> None:
    timed = {name: table.time for name, table in tables.items() if table.time}
    stated = [key for key in ("sealed_through", "seal_after") if getattr(file, key) is not None]
    if len(stated) == 2:
        raise Mistake(("seal_after",), "expected either this key or sealed_through, found both")
    if timed and not stated:
        raise Mistake(
            ("tables", next(iter(timed)), "time"),
            "say when a day is complete, at the top of the file: "
            'seal_after = "2 hours", or sealed_through and the last complete date',
        )
    if not timed and (stated or file.budget.renew):
        key = (stated[0],) if stated else ("budget", "renew")
        raise Mistake(key, 'no table has a time column; name one in its table, as in time = "created_at"')
    if file.budget.renew is None:
        return
    if file.budget.composition not in ("gaussian", "zcdp"):
        raise Mistake(("budget", "renew"), 'this key needs composition = "gaussian" or "zcdp"')
    for name, column in timed.items():
        if tables[name].columns[column].min is None:
            problem = "this key is missing; under budget.renew, it says where the first period begins"
            raise Mistake(("tables", name, "columns", column, "min"), problem)


def _expand(key: tuple[str, ...], text: str) -> str:
    def variable(found: re.Match[str]) -> str:
        if not os.environ.get(found[1]):
            raise Mistake(key, f"the environment variable {found[1]} is not set")
        return os.environ[found[1]]

    return os.path.expanduser(re.sub(r"\$\{([^{}]*)\}", variable, text))


def _ledger(folder: Path, text: str) -> str:
    text = _expand(("ledger",), text)
    url = _URL.match(text)
    if url and url[1] not in ("postgresql", "postgres"):
        raise Mistake(("ledger",), f"expected a path or a postgresql:// URL, found {url[0]}")
    return text if url else os.path.abspath(folder / text)


def _analyst(file: PolicyFile) -> AnalystPolicy:
    defaults = {
        name: min(getattr(file.analyst, name), getattr(file.budget, name))
        for name in ("epsilon", "delta")
        if name not in file.analyst.model_fields_set
    }
    analyst = file.analyst.model_copy(update=defaults)
    for name, delta in (("budget", file.budget.delta), ("analyst", analyst.delta)):
        if delta == 0 and file.server.timing == "private":
            raise Mistake((name, "delta"), 'expected a number above 0, which timing = "private" needs')
        if delta == 0 and file.budget.composition != "basic":
            raise Mistake((name, "delta"), 'expected a number above 0; only composition = "basic" allows 0')
    return analyst


def _sso(sso: model.SsoPolicy, tables: Mapping[str, model.TablePolicy]) -> model.SsoPolicy:
    check_sso(sso, tables)
    secret = sso.client_secret and _expand(("sso", "client_secret"), sso.client_secret)
    return sso.model_copy(update={"client_secret": secret})


def _server(folder: Path, server: ServerPolicy) -> ServerPolicy:
    paths = {"tls_cert": server.tls_cert, "tls_key": server.tls_key}
    if not any(paths.values()):
        return server
    for name, path in paths.items():
        if path is None:
            raise Mistake(("server", name), "this key is missing; tls_cert and tls_key go together")
        paths[name] = folder / _expand(("server", name), str(path))
    return server.model_copy(update=paths)
