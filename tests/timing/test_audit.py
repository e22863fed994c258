"""The quick, coarse form of `gateway selftest timing`. It seeks only leaks that no load can hide."""

import runpy

import pytest

from gateway.admin.selftest import PROBES, run_probes
from gateway.barrier.timing.delay import Delay
from tests.support.gateway import EXAMPLES

pytestmark = pytest.mark.integration


def audit(timing, names, effort, risk=1e-6):
    return {
        it.audit.partition(".")[2]: it for it in run_probes([PROBES[n] for n in names], timing, effort, risk)
    }


def test_open_timing_leaks():
    assert audit("open", ["vast_series"], 0.4, risk=0.01)["vast_series"].leaks


def test_private_timing_does_not():
    found = audit("private", ["vast_series", "memory", "statistics"], 1)
    assert {name for name, it in found.items() if it.refused} == {"vast_series", "memory"}
    assert not any(it.leaks for it in found.values())
    assert found["statistics"].charged == pytest.approx(0.5, rel=1e-3) and found["statistics"].could_leak


def test_a_delay_that_is_charged_but_left_out_is_found(monkeypatch):
    monkeypatch.setattr(Delay, "drawn", lambda _: 0)
    found = audit("private", ["series"], 0.8, risk=0.01)["series"]
    assert found.leaks and found.charged > 0


def test_the_example_is_refused_for_nothing():
    example = runpy.run_path(str(EXAMPLES / "attacks" / "stopwatch.py"))
    ((read, spent),) = example["attack"](
        "private", 123_456, dict(list(example["PROBES"].items())[:1])
    ).values()
    assert read.startswith("refused") and spent == 0
