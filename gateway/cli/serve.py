"""`gateway serve`: answer PostgreSQL clients until Ctrl-C or SIGTERM."""

from __future__ import annotations

import logging
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import ConfigOption
from gateway.cli.output import tell

if TYPE_CHECKING:
    from socket import socket

    from gateway.service import Service
    from gateway.wire.tls import Tls


def serve(
    config: ConfigOption = None,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on. By default the policy's, or 127.0.0.1.")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="By default the policy's, or 6543. 0 picks a free one."),
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The TLS certificate and its chain, in PEM.")
    ] = None,
    tls_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The certificate's key, in PEM.")
    ] = None,
    allow_plaintext: Annotated[
        bool, typer.Option("--allow-plaintext", help="Listen beyond loopback although there is no TLS.")
    ] = False,
) -> None:
    """Serve the policy's tables to PostgreSQL clients."""
    from gateway.policy import load_policy
    from gateway.wire.listener import listen
    from gateway.wire.tls import load_tls

    policy = load_policy(config)
    defaults = policy.server
    tls = load_tls(tls_cert or defaults.tls_cert, tls_key or defaults.tls_key)
    host, port = host or defaults.host, defaults.port if port is None else port
    with listen(host, port, beyond_loopback=allow_plaintext or tls is not None) as listener:
        from gateway.service import Service

        with Service(policy) as service:
            for warning in service.warnings:
                tell("warning", warning)
            run_server(service, listener, tls)


def run_server(service: Service, listener: socket, tls: Tls | None = None) -> None:
    """Serve on a socket from `gateway.wire.listener.listen` until a signal comes. For the main thread."""
    from gateway.wire.listener import address_of
    from gateway.wire.server import SPARE_CONNECTIONS, Server

    _log_to_stderr()
    _allow_open_files(service.policy.server.max_connections + SPARE_CONNECTIONS + 256)
    server = Server(service, listener, tls)
    before = {
        number: signal.signal(number, lambda *_: server.stop()) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        print(f"listening on {address_of(listener)}", flush=True)
        server.serve()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _log_to_stderr() -> None:
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logger = logging.getLogger("gateway")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)


def _allow_open_files(count: int) -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
