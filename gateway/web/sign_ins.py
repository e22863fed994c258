"""Who is signed in to the console. It is kept in memory, so a restart signs everyone out."""

from __future__ import annotations

import hashlib
import secrets
import threading
import time
from dataclasses import dataclass

from gateway.users import ScramVerifier

PREFIX = "gws_"
LONGEST_SECONDS = 12 * 3600
MOST_PER_NAME = 20


@dataclass(slots=True)
class SignIn:
    name: str
    verifier: ScramVerifier  # it lasts only while this is the name's password
    started: float
    used: float


class SignIns:
    def __init__(self) -> None:
        self._by_digest: dict[bytes, SignIn] = {}  # oldest first
        self._lock = threading.Lock()

    def start(self, name: str, verifier: ScramVerifier) -> str:
        key, now = PREFIX + secrets.token_hex(24), time.monotonic()
        with self._lock:
            own = [digest for digest, one in self._by_digest.items() if one.name == name]
            for digest in own[: 1 - MOST_PER_NAME]:
                del self._by_digest[digest]
            self._by_digest[_digest(key)] = SignIn(name, verifier, now, now)
        return key

    def find(self, key: str, idle_seconds: float) -> SignIn | None:
        now = time.monotonic()
        with self._lock:
            found = self._by_digest.get(_digest(key))
            if found is None or now - found.used > idle_seconds or now - found.started > LONGEST_SECONDS:
                return None
            found.used = now
            return found

    def end(self, key: str) -> None:
        with self._lock:
            self._by_digest.pop(_digest(key), None)


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
