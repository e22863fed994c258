"""The `gateway` command. Commands import what they need when they run, so that `--help` is quick."""

from __future__ import annotations

import io
import os
import signal
import sys
from types import FrameType
from typing import Annotated, NoReturn

import typer

from gateway.cli import audit, ledger, owner, policy, token, user
from gateway.cli.check import check
from gateway.cli.common import ConfigOption, report
from gateway.cli.demo import demo
from gateway.cli.init import init
from gateway.cli.learn import learn
from gateway.cli.output import tell
from gateway.cli.plan import plan
from gateway.cli.publish import publish
from gateway.cli.query import query
from gateway.cli.selftest import selftest
from gateway.cli.serve import serve
from gateway.cli.synth import synth
from gateway.errors import GatewayError
from gateway.util.process import configure_process

INTERRUPTED = 128 + signal.SIGINT

app = typer.Typer(
    help="A differential-privacy SQL gateway that speaks PostgreSQL's protocol.",
    epilog="New here? Run `gateway demo`, or `gateway init FILE` on data of your own.",
    no_args_is_help=True,
    add_completion=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _use_config(context: typer.Context, config: ConfigOption = None) -> None:
    """`-c` before a subcommand stands in for GATEWAY_CONFIG, which the subcommand's own `-c` overrides."""
    if config is not None:
        before = os.environ.get("GATEWAY_CONFIG", "")
        os.environ["GATEWAY_CONFIG"] = str(config)
        context.call_on_close(lambda: os.environ.update(GATEWAY_CONFIG=before))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"gateway {version('stable-gateway')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    config: ConfigOption = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    _use_config(context, config)


for _command in (demo, init, check, serve, query, plan, publish, learn, synth, selftest):
    app.command()(_command)
_GROUPS = {"user": user, "audit": audit, "policy": policy, "ledger": ledger, "token": token, "owner": owner}
for _name, _group in _GROUPS.items():
    app.add_typer(_group.app, name=_name, callback=_use_config)


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        # A narrower locale would put escapes in place of the data's letters in a saved result.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    configure_process()
    signal.signal(signal.SIGTERM, _terminate)
    try:
        status = _run()
        sys.stdout.flush()
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            print(f"error: cannot write the output: {error.strerror}", file=sys.stderr)
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    sys.exit(status)


def _terminate(number: int, frame: FrameType | None) -> NoReturn:
    """Unwind, so that private scratch files are removed."""
    raise SystemExit(128 + number)


def _run() -> int | str | None:
    try:
        app(prog_name="gateway")
    except SystemExit as done:
        return done.code
    except KeyboardInterrupt:
        return INTERRUPTED
    except GatewayError as error:
        report(error)
        return error.exit_status
    except OSError as error:
        tell("error", f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 1
    except Exception as error:
        # DuckDB wraps the exception that a signal raises while it runs a query.
        if isinstance(cause := error.__cause__ or error.__context__, KeyboardInterrupt | SystemExit):
            return cause.code if isinstance(cause, SystemExit) else INTERRUPTED
        tell("error", f"{type(error).__name__}: {error}")
        tell("hint", f"This is a bug in the gateway, at {_origin(error)}. Please report it.")
        return 1
    return 0


def _origin(error: Exception) -> str:
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"line {frame.lineno} of {frame.filename}"
