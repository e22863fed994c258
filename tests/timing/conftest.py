import threading

import pytest

from adapters.duckdb.usage import Room
from gateway.barrier.timing import clock
from gateway.barrier.timing.delay import Delay
from tests.support.gateway import CLINIC, copied, serving


@pytest.fixture(scope="session")
def clinic(tmp_path_factory):
    with serving(copied(CLINIC, tmp_path_factory.mktemp("timed"), timing="private")) as gateway:
        gateway.service._barrier._adapter.room = Room(16e9, 64e9, 2)  # so that refusals are alike everywhere
        yield gateway


class Waits:
    """Stands in for the delay's draw, so that a test decides how long a reply waits."""

    def __init__(self):
        self.multiple, self.drawn, self.begun = 0.0, 0, threading.Event()

    def __call__(self):
        self.drawn += 1
        self.begun.set()
        return self.multiple


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr(clock, "slowness", lambda: 1)  # or a busy machine would change what is refused
    monkeypatch.setattr(Delay, "drawn", found := Waits())
    return found
