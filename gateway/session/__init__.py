"""One analyst's conversation with the gateway. Every front end goes through `Session`."""

from gateway.session.session import Session
from gateway.session.statements import Prepared, Reply
from gateway.session.transaction import Status

__all__ = ["Prepared", "Reply", "Session", "Status"]
