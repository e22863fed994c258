"""Keeping whatever can hold a person's id out of the hash chain, so that it can be erased later.

A statement's text is stored beside its entry, and the entry holds only a salted digest of it. A key is often
a digest of such text, and could confirm a guess at it, so the log names each key by a salted alias. Once the
salt is erased, neither the digest nor the alias reveals anything.
"""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from accountant.chain import Draft
from accountant.records import digest

if TYPE_CHECKING:
    from accountant.book import Page

_PRIVATE = ("sql", "canonical", "inputs", "notices", "message")


def salted(salt: str, text: str) -> str:
    return digest(f"{salt}\n{text}".encode())


def without_text(draft: Draft) -> tuple[Draft, tuple[str, str] | None]:
    """The entry for the chain, and the salt and the text that go beside it, if it has any."""
    private: dict[str, Any] = {name: draft.body[name] for name in _PRIVATE if draft.body.get(name)}
    body = {name: value for name, value in draft.body.items() if name not in _PRIVATE}
    if not private:
        return draft._replace(body=body), None
    salt, text = secrets.token_hex(16), json.dumps(private, separators=(",", ":"))
    return draft._replace(body=body | {"text": salted(salt, text)}), (salt, text)


def alias(key: str, salt: str | None) -> str:
    """The log's name for a key. One without a salt is from an older format, or is an alias already."""
    return key if salt is None else f"#{salted(salt, key)[:32]}"


def aliases(page: Page, keys: Iterable[str], *, charging: bool = False) -> dict[str, str]:
    """How the log names these keys. When `charging`, a key that it has never named gets a salt."""
    wanted = list(keys)
    salts: dict[str, str] = dict(page.among("SELECT key, salt FROM ledger_salts WHERE key", [], wanted))
    if charging and (bare := set(wanted) - salts.keys()):
        bare -= {key for (key,) in page.among("SELECT key FROM ledger_charges WHERE key", [], bare)}
        new = {key: secrets.token_hex(16) for key in bare}
        page.insert("ledger_salts", list(new.items()))
        salts |= new
    return {key: alias(key, salts.get(key)) for key in wanted}
