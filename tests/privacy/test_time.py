"""The limits on rate, and on what time can tell."""

import time

import pytest

from accountant import Request
from accountant.accountant import HISTORY_LENGTH
from adapters.base import Control
from gateway.caller import Caller
from gateway.errors import AccessRevoked, Cancelled, TooLarge
from tests.support.gateway import CLINIC, copied, serving


def with_server(folder, settings):
    config = copied(CLINIC, folder)
    config.write_text(f"{config.read_text()}\n[server]\n{settings}\n")
    return serving(config)


def test_a_scan_is_padded(tmp_path):
    with with_server(tmp_path, "pad_seconds = 0.7") as gateway:
        start = time.monotonic()
        gateway.analyst().ask("SELECT count(*) FROM people")
        assert time.monotonic() - start >= 0.7


def test_time_outs_store_nothing_and_a_few_suspend_the_analyst(tmp_path):
    with with_server(tmp_path, "pad_seconds = 3600\nmax_timeouts = 2") as gateway:
        analyst, service = gateway.analyst(), gateway.service
        for _ in range(2):
            query = service.prepare("SELECT count(*) FROM people", Caller(analyst.name))
            with pytest.raises(Cancelled, match="timeout") as failure:
                service.execute(query, (), Caller(analyst.name, control=Control(1)))
        assert "disabled" in failure.value.hint
        assert analyst.spent <= 0.01  # the retry used the first charge
        with pytest.raises(AccessRevoked):
            analyst.ask("SELECT 1")


def test_other_statements_do_not_push_time_outs_out_of_the_count(tmp_path, monkeypatch):
    monkeypatch.setattr("accountant.backlog.FREE_PER_MINUTE", 10_000)
    with with_server(tmp_path, "pad_seconds = 3600\nmax_timeouts = 2") as gateway:
        analyst, service = gateway.analyst(), gateway.service
        query = service.prepare("SELECT count(*) FROM people", Caller(analyst.name))
        for _ in range(2):
            for _ in range(HISTORY_LENGTH):
                service.accountant.record(analyst.name, Request("SELECT"), "refused")
            with pytest.raises(Cancelled, match="timeout"):
                service.execute(query, (), Caller(analyst.name, control=Control(1)))
        assert not service.accountant.standing(analyst.name).enabled


def test_the_rate_is_limited_for_each_analyst(tmp_path):
    with with_server(tmp_path, "statements_per_second = 3") as gateway:
        hasty, other = gateway.analyst(), gateway.analyst()
        with pytest.raises(TooLarge, match="3 statements a second"):
            for _ in range(1000):
                hasty.ask("SELECT 1")
        assert other.value("SELECT 1") == 1
