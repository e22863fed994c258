import compileall
import gc
import os
import shutil
import signal
from functools import cache
from pathlib import Path

import pytest
import typer.main
import typer.testing
from hypothesis import HealthCheck, settings

from gateway.util.process import configure_process
from tests.support.programs import missing

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy loads: the workers already fill the cores

configure_process()

pytest_plugins = ["tests.support.postgres"]

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Typer would build the tree of commands anew for each of the hundreds that tests run.
typer.main.get_command = typer.testing._get_command = cache(typer.main.get_command)


def pytest_configure(config):
    """Compile as installing would. Under PYTHONDONTWRITEBYTECODE, every command would do it again."""
    if not hasattr(config, "workerinput"):
        for package in ("gateway", "accountant", "adapters"):
            compileall.compile_dir(Path(__file__).parents[1] / package, quiet=2)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collection imports lives to the end, so the garbage collector need never look at it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright  # `make test-lowest` runs without it

    if (chromium := shutil.which("chromium")) is None:
        missing("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
