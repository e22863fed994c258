"""Acting while a statement runs."""

import threading
import time
from contextlib import contextmanager

from gateway.caller import Caller


def ask(analyst, sql, **state):
    caller = Caller(analyst.name, **state)
    return analyst.service.execute(analyst.service.prepare(sql, caller), (), caller)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def meanwhile(condition, action):
    thread = threading.Thread(target=lambda: (wait_until(condition), action()))
    thread.start()
    try:
        yield
    finally:
        thread.join()
