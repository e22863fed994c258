"""Checking a token that the provider signed, and reading who it is about."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from joserfc import errors, jwt
from joserfc.jws import JWSRegistry

from gateway.policy.model import SsoPolicy
from gateway.users.sso import SignOnRefused
from gateway.users.sso.provider import provider_at

LEEWAY_SECONDS = 30  # for a provider whose clock is ahead. None is given after a token's end
# Never "none", nor HS256, whose key every holder of the client's secret could sign with.
_ALGORITHMS = (
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
    "Ed25519",
)
_REGISTRY = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
_REGISTRY.max_header_length = 16_384  # some hold a chain of certificates
_WRONG_CLAIMS = {"iss": "is from another issuer", "aud": "is for another audience", "nbf": "is not valid yet"}


@dataclass(frozen=True, slots=True)
class Person:
    issuer: str
    subject: str  # only this identifies them. The provider may let anyone choose the names
    names: tuple[str, ...]
    groups: frozenset[str]


def person_of_token(sso: SsoPolicy, token: str) -> Person:
    """For a token that an HTTP or SQL client presents."""
    return person_of(sso, verified(sso, token, sso.audience or sso.client_id))


def verified(sso: SsoPolicy, token: str, audience: str) -> dict[str, Any]:
    """The claims of a valid token. Otherwise it raises SignOnRefused or ProviderDown."""
    required = jwt.JWTClaimsRegistry(
        leeway=LEEWAY_SECONDS,
        iss={"essential": True, "value": sso.issuer},
        aud={"essential": True, "value": audience},
        sub={"essential": True},
        exp={"essential": True},
    )
    provider, arrived = provider_at(sso.issuer), time.monotonic()
    try:
        try:
            claims = jwt.decode(token, provider.current().keys, registry=_REGISTRY).claims
        except (errors.InvalidKeyIdError, errors.BadSignatureError):  # the keys may have been rotated
            claims = jwt.decode(token, provider.since(arrived).keys, registry=_REGISTRY).claims
        required.validate(claims)
    except errors.ExpiredTokenError:
        raise _refused("has expired") from None
    except (errors.InvalidClaimError, errors.MissingClaimError) as error:
        raise _refused(_WRONG_CLAIMS.get(error.claim, f"has no valid {error.claim} claim")) from None
    except (errors.JoseError, ValueError, TypeError, RecursionError):
        raise _refused("is not signed by the sign-on provider") from None
    if claims["exp"] <= time.time():
        raise _refused("has expired")
    if "events" in claims or "cnf" in claims:  # a notice of a log-out, or bound to a key of its holder
        raise _refused("is not a bearer token")
    return claims


def person_of(sso: SsoPolicy, claims: Mapping[str, Any]) -> Person:
    groups = groups_in(sso, claims)
    names = (claims.get(claim) for claim in ("preferred_username", "email", "sub"))
    return Person(
        sso.issuer,
        claims["sub"],
        tuple(name for name in names if isinstance(name, str)),
        frozenset(
            group for group in (groups if isinstance(groups, list) else [groups]) if isinstance(group, str)
        ),
    )


def groups_in(sso: SsoPolicy, claims: Mapping[str, Any]) -> object:
    """The claim's name may itself hold dots, or else be a path such as `realm_access.roles`."""
    found: Any = claims
    for step in [sso.groups_claim] if sso.groups_claim in claims else sso.groups_claim.split("."):
        found = found.get(step) if isinstance(found, Mapping) else None
    return found


def _refused(why: str) -> SignOnRefused:
    return SignOnRefused(f"the token {why}", hint="Get a new one for the gateway from the sign-on provider.")
