"""`gateway serve`: answer PostgreSQL clients, and HTTP ones if asked, until Ctrl-C or SIGTERM."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import ConfigOption
from gateway.errors import GatewayError, UsageError
from gateway.server.logs import LogFormat, log_to_stderr

if TYPE_CHECKING:
    from socket import socket

    from gateway.policy import Policy
    from gateway.server.reloading import Loaded, ReloadingService
    from gateway.server.supervisor import FrontEnd, Supervisor
    from gateway.server.tls import Tls
    from gateway.service import Service
    from gateway.wire.server import Server

log = logging.getLogger("gateway")


def serve(
    config: ConfigOption = None,
    host: Annotated[
        str | None,
        typer.Option(help="Listen on this address. The default is the policy's host, or else 127.0.0.1."),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=65535,
            help="Serve PostgreSQL clients on this port. The default is the policy's port, or else 6543. "
            "With 0, the system picks a free one.",
        ),
    ] = None,
    http_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Also serve the web console and the HTTP API here.")
    ] = None,
    http_name: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST",
            help="Accept HTTP requests only for this host name, for localhost and for IP addresses. "
            "Repeat it for more names.",
        ),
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
    log_format: Annotated[
        LogFormat, typer.Option(help="Write the log as text, or as one JSON object a line.")
    ] = LogFormat.TEXT,
    workers: Annotated[
        int,
        typer.Option(
            min=1,
            max=256,
            metavar="N",
            help="Answer statements in this many processes. "
            "Each loads the data, and each budget is served by one of them.",
        ),
    ] = 1,
) -> None:
    """Serve the policy's tables to PostgreSQL clients, until Ctrl-C or SIGTERM.

    It prints "listening on HOST:PORT" when it is ready. SIGHUP reloads the policy and the data.
    """
    from gateway.policy import load_policy
    from gateway.server.listener import listen
    from gateway.server.supervisor import Supervisor
    from gateway.server.tls import load_tls

    def tls_of(policy: Policy) -> Tls | None:
        return load_tls(tls_cert or policy.server.tls_cert, tls_key or policy.server.tls_key)

    if http_name and http_port is None:
        raise UsageError("--http-name has no use without --http-port")
    supervisor = Supervisor()
    with supervisor.taking_hangups(), ExitStack() as stack:
        policy = load_policy(config)
        tls = tls_of(policy)
        host, port = host or policy.server.host, policy.server.port if port is None else port
        beyond_loopback = allow_plaintext or tls is not None
        listener, http = stack.enter_context(listen(host, port, beyond_loopback=beyond_loopback)), None
        if http_port is not None:
            try:
                http = stack.enter_context(listen(host, http_port, beyond_loopback=beyond_loopback))
            except GatewayError as error:
                error.hint = error.hint and error.hint.replace("--port", "--http-port")
                raise
        log_to_stderr(log_format)
        service = stack.enter_context(_opened(policy, log_format, workers))
        _run(supervisor, service, listener, http, http_name or (), tls_of, lambda: load_policy(config))


def run_server(service: Service, listener: socket, *, http: socket | None = None) -> None:
    """Serve without TLS on sockets from `listen` until a signal comes, and close the service."""
    from gateway.policy import load_policy
    from gateway.server.reloading import ReloadingService
    from gateway.server.supervisor import Supervisor

    log_to_stderr(LogFormat.TEXT)
    path = service.policy.path
    with ReloadingService(service) as reloading:
        _run(Supervisor(), reloading, listener, http, (), lambda _: None, lambda: load_policy(path))


def _opened(policy: Policy, log_format: LogFormat, workers: int) -> ReloadingService:
    from gateway.cli.output import tell
    from gateway.server.reloading import ReloadingService
    from gateway.server.workers.pool import Pool
    from gateway.service import Service

    def load(policy: Policy) -> Loaded:
        return Service(policy, lasting=True) if workers == 1 else Pool(policy, workers, log_format)

    with ExitStack() as on_failure:
        service = load(policy)
        on_failure.callback(service.close)
        for warning in (*service.warnings, *policy.timing_warnings()):
            if log_format is LogFormat.JSON:
                log.warning("%s", warning)
            else:
                tell("warning", warning)
        reloading = ReloadingService(service, load)
        on_failure.pop_all()
    return reloading


def _run(
    supervisor: Supervisor,
    service: ReloadingService,
    listener: socket,
    http: socket | None,
    names: Sequence[str],
    tls_of: Callable[[Policy], Tls | None],
    read_policy: Callable[[], Policy],
) -> None:
    from gateway.server.days import Days
    from gateway.server.health import Health
    from gateway.server.listener import address_of
    from gateway.wire.server import Server

    _allow_open_files(service.policy)
    health = Health()
    wire, web = Server(service, listener, tls_of(service.policy)), None
    if http is not None:
        from gateway.web.context import WebContext
        from gateway.web.server import WebServer

        context = WebContext(service, supervisor, health, wire.throttle, lambda: wire.connections)
        web = WebServer(context, http, tls_of(service.policy), names)

    def reload() -> None:
        policy = read_policy()
        tls, web_tls = tls_of(policy), tls_of(policy)  # a context names its protocol, so each has its own
        _reload(service, wire, policy, tls)
        health.probe_now()
        if web is not None and web_tls is not None:
            web.renew(web_tls)

    def ready() -> None:
        console = "" if web is None else f"web console and HTTP API at {web.url}\n"
        print(f"listening on {address_of(listener)}\n{console}", end="", flush=True)

    front_ends: list[FrontEnd] = [wire] if web is None else [wire, web]
    with health.watching(service), Days(service, supervisor.request_reload).watching():
        supervisor.run(front_ends, reload, ready)


def _reload(service: ReloadingService, wire: Server, policy: Policy, tls: Tls | None) -> None:
    from gateway.cli.output import plain

    before = service.policy
    if (tls is None) != (wire.tls is None):
        raise UsageError(f"{policy.path} turns TLS {'on' if tls else 'off'}", hint="That takes a restart.")
    for warning in service.reload(policy):
        log.warning("%s", plain(warning))
    wire.tls = tls
    _allow_open_files(policy)
    if (policy.server.host, policy.server.port) != (before.server.host, before.server.port):
        log.warning("the new host and port take effect at the next restart")
    if policy.data_version == before.data_version and not policy.is_sealed:
        log.info("data_version is unchanged, so questions already asked keep their stored answers")


def _allow_open_files(policy: Policy) -> None:
    from gateway.server.limits import SPARE_CONNECTIONS

    count = 2 * (policy.server.max_connections + SPARE_CONNECTIONS) + 256  # for both front ends
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
