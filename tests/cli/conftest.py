import io
import signal
import sys
from dataclasses import dataclass

import pytest

from gateway.cli.main import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def gateway(monkeypatch, capsys, tmp_path):
    """Runs the command's entry point in this process, from inside `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GATEWAY_CONFIG", "")
    handler = signal.getsignal(signal.SIGTERM)

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["gateway", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as done:
            main()
        return Outcome(done.value.code, *capsys.readouterr())

    yield run
    signal.signal(signal.SIGTERM, handler)
