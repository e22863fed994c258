"""The server's side of SCRAM-SHA-256 (RFC 5802 and 7677), with no I/O.

scramp's server cannot do this job: it rejects the empty user name that PostgreSQL's clients put in
their first message, having named the user in the startup packet already.
"""

from __future__ import annotations

import hashlib
import hmac
import re
import secrets
from base64 import b64decode, b64encode
from typing import TYPE_CHECKING

from gateway.wire.frontend import Fatal

if TYPE_CHECKING:
    from gateway.users import ScramVerifier

PLAIN, BOUND = "SCRAM-SHA-256", "SCRAM-SHA-256-PLUS"

_BINDING_FLAG = b"p=tls-server-end-point"
_EXTENSIONS = rb"(?:,[A-Za-z]=[^,\0]*)*?"
_FIRST = re.compile(rb"((n|y|p=[-.\w]+),,)(n=[^,\0]*,r=([!-+\--~]+)%s)" % _EXTENSIONS)
_FINAL = re.compile(rb"(c=([^,]*),r=([^,]*)%s),p=([A-Za-z0-9+/]{43}=)" % _EXTENSIONS)


class Exchange:
    def __init__(self, verifier: ScramVerifier, certificate_hash: bytes | None) -> None:
        """With the hash of the certificate that this connection uses, channel binding is offered."""
        self.mechanisms = (PLAIN,) if certificate_hash is None else (BOUND, PLAIN)
        self._verifier = verifier
        self._certificate_hash = certificate_hash
        self._binding = self._nonce = self._transcript = b""

    def challenge(self, mechanism: str, data: bytes) -> bytes:
        if mechanism not in self.mechanisms:
            raise Fatal("client selected an invalid SASL authentication mechanism", hint=f"Use {PLAIN}.")
        match = _FIRST.fullmatch(data)
        if match is None:
            raise Fatal("malformed SCRAM message")
        header, flag, bare, client_nonce = match.groups()
        # "y" says that the client could bind but saw no offer, so someone may have removed ours.
        allowed = (
            [_BINDING_FLAG] if mechanism == BOUND else [b"n"] if self._certificate_hash else [b"n", b"y"]
        )
        if flag not in allowed:
            raise Fatal("SCRAM channel binding negotiation error", sqlstate="28000")
        bound_to = self._certificate_hash if mechanism == BOUND else None
        self._binding = b64encode(header + (bound_to or b""))
        self._nonce = client_nonce + b64encode(secrets.token_bytes(18))
        challenge = b"r=%s,s=%s,i=%d" % (
            self._nonce,
            b64encode(self._verifier.salt),
            self._verifier.iterations,
        )
        self._transcript = bare + b"," + challenge
        return challenge

    def verify(self, data: bytes) -> bytes | None:
        """The server's own proof, or None if the client does not know the password."""
        match = _FINAL.fullmatch(data)
        if match is None or not self._nonce or match[3] != self._nonce:
            raise Fatal("malformed SCRAM message")
        if match[2] != self._binding:
            raise Fatal("SCRAM channel binding check failed", sqlstate="28000")
        transcript = self._transcript + b"," + match[1]
        signature = hmac.digest(self._verifier.stored_key, transcript, "sha256")
        client_key = bytes(a ^ b for a, b in zip(b64decode(match[4]), signature, strict=True))
        if not hmac.compare_digest(hashlib.sha256(client_key).digest(), self._verifier.stored_key):
            return None
        return b"v=" + b64encode(hmac.digest(self._verifier.server_key, transcript, "sha256"))
