"""A real Apache Superset on loopback. It is installed once, in .venv-superset, which git ignores."""

import os
import shutil
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.programs import free_port

REQUIREMENTS = Path(__file__).with_name("superset-requirements.txt")
VENV = Path(__file__).parents[2] / ".venv-superset"
FRESH_HOME = VENV / "home"  # the state after set-up, copied for each run
CONFIG = """
import os

SECRET_KEY = "test-only-not-a-secret-0123456789abcdef"
SQLALCHEMY_DATABASE_URI = "sqlite:///" + os.path.join(os.environ["SUPERSET_HOME"], "superset.db")
WTF_CSRF_ENABLED = False
TALISMAN_ENABLED = False
RATELIMIT_ENABLED = False
"""


def _environment(home):
    return os.environ | {
        "SUPERSET_HOME": str(home),
        "SUPERSET_CONFIG_PATH": str(home / "superset_config.py"),
        "SCARF_ANALYTICS": "false",
    }


def install():
    stamp = VENV / "installed.txt"
    if stamp.exists() and stamp.read_text() == REQUIREMENTS.read_text():
        return
    subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    subprocess.run([VENV / "bin/pip", "install", "--quiet", "--no-deps", "-r", REQUIREMENTS], check=True)
    shutil.rmtree(FRESH_HOME, ignore_errors=True)
    FRESH_HOME.mkdir()
    (FRESH_HOME / "superset_config.py").write_text(CONFIG)
    admin = "--username admin --password admin --firstname Test --lastname Admin --email admin@example.org"
    for command in ("db upgrade", f"fab create-admin {admin}", "init"):
        subprocess.run([VENV / "bin/superset", *command.split()], env=_environment(FRESH_HOME), check=True)
    stamp.write_text(REQUIREMENTS.read_text())


@contextmanager
def running_superset(home):
    """Yields its URL. `home` is a folder that does not exist yet; the log is superset.log in it."""
    install()
    shutil.copytree(FRESH_HOME, home)
    address = f"127.0.0.1:{free_port()}"
    command = [
        VENV / "bin/gunicorn",
        "-b",
        address,
        "--threads=4",
        "--timeout=120",
        "superset.app:create_app()",
    ]
    with (home / "superset.log").open("w") as log:
        server = subprocess.Popen(command, cwd=home, env=_environment(home), stdout=log, stderr=log)
    try:
        _wait_for(f"http://{address}/health", server, home)
        yield f"http://{address}"
    finally:
        server.terminate()
        server.wait()


def _wait_for(url, server, home):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + 300
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), opener.open(url, timeout=120):
            return
        time.sleep(0.5)
    raise RuntimeError(f"Superset did not start:\n{(home / 'superset.log').read_text()[-3000:]}")
