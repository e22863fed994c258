"""Every guide in docs/guides, typed as it stands, in a folder that looks like the top of a checkout.

| block | what happens |
|---|---|
| sh | It runs, and must succeed. A `cd` lasts. A lone `gateway serve` runs on, and `$PID` is its process. |
| toml | It is merged into gateway.toml. |
| sql | It is saved, if the text before it ends in "`NAME.sql`:". |
| text | The sh block before it printed each line, give or take numbers and spacing. `…` is anything. |
"""

import os
import re
import shlex
import shutil
import socket
import subprocess
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest
import tomli_w

from tests.support.programs import missing
from tests.support.server import GATEWAY

pytestmark = pytest.mark.integration

ROOT = Path(__file__).parents[2]
NUMBER = r"-?\d+(?:[,.]\d+)*(?:e[-+]?\d+)?"


def pattern(line):
    def part(text):
        return NUMBER.join(map(re.escape, re.split(NUMBER, text)))

    return ".*".join(map(part, " ".join(line.split()).split("…")))


def merged(policy, edits):
    return policy | {
        key: merged(policy.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in edits.items()
    }


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


class Terminal(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.ports, self.servers = folder, {"8080": free_port()}, []
        path = f"{Path(GATEWAY).parent}:{os.environ['PATH']}"
        self.environment = os.environ | {"PATH": path, "GATEWAY_CONFIG": ""}

    def start(self, arguments, **streams):
        return subprocess.Popen(
            arguments, cwd=self.folder, env=self.environment, text=True, stdin=subprocess.DEVNULL, **streams
        )

    def type(self, commands):
        commands = re.sub(r"\b(6543|8080)\b", lambda port: self.ports.get(port[0], port[0]), commands)
        if commands.startswith("gateway serve"):
            return self.serve(shlex.split(commands.replace("\\\n", ""), comments=True))
        shell = self.start(["sh", "-ec", f"{commands}pwd"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        printed = shell.communicate()[0]
        print(f"$ {commands}{printed}")
        assert shell.returncode == 0
        self.folder = Path(printed.splitlines()[-1])
        for password in re.findall(r"Password.*: (\S+)", printed):
            self.environment["PGPASSWORD"] = password
        return printed

    def serve(self, arguments):
        server = self.enter_context(self.start([*arguments, "--port", "0"], stdout=subprocess.PIPE))
        self.callback(server.terminate)
        self.servers.append(server)
        printed = server.stdout.readline()
        self.ports["6543"], self.environment["PID"] = printed.rpartition(":")[2].strip(), str(server.pid)
        assert self.ports["6543"].isdigit(), printed
        return printed


@pytest.mark.parametrize("guide", sorted(ROOT.glob("docs/guides/*.md")), ids=lambda guide: guide.stem)
def test_a_guide_works_as_typed(guide, tmp_path):
    blocks = re.findall(r"(?ms)(?:`(\w+\.sql)`:\n\n)?^```(\w*)\n(.*?)^```", guide.read_text(encoding="utf-8"))
    commands = "".join(block for _, language, block in blocks if language == "sh")
    assert "gateway " in commands
    if "psql " in commands and shutil.which("psql") is None:
        missing("psql")
    for folder in ("examples", "benchmarks"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    with Terminal(tmp_path) as terminal:
        for name, language, block in blocks:
            if language == "sh":
                printed = " ".join(terminal.type(block).split())
            elif language == "toml":
                policy = terminal.folder / "gateway.toml"
                edited = merged(tomllib.loads(policy.read_text(encoding="utf-8")), tomllib.loads(block))
                policy.write_text(tomli_w.dumps(edited), encoding="utf-8")
            elif language == "sql" and name:
                (terminal.folder / name).write_text(block, encoding="utf-8")
            elif language == "text":
                assert [line for line in block.splitlines() if not re.search(pattern(line), printed)] == []
        assert all(server.poll() is None for server in terminal.servers)
