"""Signing in and out, so that the console need not keep a password."""

from __future__ import annotations

from fastapi import APIRouter, Request

from gateway.web.auth import Anyone, AuthenticatedRoute, credentials_of
from gateway.web.context import Shared
from gateway.web.models import SignedIn
from gateway.web.problems import Problem

router = APIRouter(prefix="/v1/session", route_class=AuthenticatedRoute, tags=["console"])


@router.post("")
async def sign_in(identity: Anyone, context: Shared) -> SignedIn:
    """Trade a name and a password, sent by basic authentication, for a key that lasts a while."""
    if identity.verifier is None:  # or a token would outlive its revocation
        raise Problem(403, "signing in takes a name and a password", sqlstate="28000")
    signed_in = await who(identity)
    signed_in.key = context.sign_ins.start(identity.name, identity.verifier)
    return signed_in


@router.get("", response_model_exclude_none=True)
async def who(identity: Anyone) -> SignedIn:
    """Whose credentials these are."""
    return SignedIn(name=identity.name, role="owner" if identity.is_owner else "analyst", key=None)


@router.delete("", status_code=204)
async def sign_out(request: Request, context: Shared) -> None:
    """End the sign-in whose key is sent."""
    context.sign_ins.end(credentials_of(request)[1])
