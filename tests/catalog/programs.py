"""The newest psql and pgAdmin. Each is installed once, in a folder that git ignores."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.programs import missing

ROOT = Path(__file__).parents[2]


def newest_psql():
    folder = ROOT / ".venv-psql"
    if not (folder / "bin/psql").exists():
        if not shutil.which("micromamba"):
            missing("micromamba")
        command = [
            "micromamba",
            "create",
            "--yes",
            "--quiet",
            "-p",
            folder,
            "-c",
            "conda-forge",
            "postgresql>=18",
        ]
        subprocess.run(command, check=True)
    return folder / "bin/psql"


def pgadmin_python():
    folder = ROOT / ".venv-pgadmin"
    if not (folder / "bin/pgadmin4").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run(
            [folder / "bin/pip", "install", "--quiet", "--no-compile", "pgadmin4==9.*"], check=True
        )
    return folder / "bin/python"
