"""The self-test passes the gateway as it is, and catches faults that are planted here."""

import json
import os

import pytest
import typer
from typer.testing import CliRunner

from accountant import Gaussian, Pure
from adapters import build
from gateway.admin.selftest import AUDITS, run_audit
from gateway.barrier import bounding, sampler, selection, sizes, sparse
from gateway.barrier.balances import BalancedSums
from gateway.barrier.meter import Allowance, Meter
from gateway.barrier.noise import GaussianNoise
from gateway.barrier.sparse import PERSON, Epoch
from gateway.cli.selftest import selftest
from gateway.errors import GatewayError, UsageError


def halved_noise(patch):
    for name in ("rounded_normal", "geometric"):
        draw = getattr(sampler, name)
        patch.setattr(sampler, name, lambda scale, size, draw=draw, **rest: draw(scale / 2, size, **rest))


def missing_clip(patch):
    patch.setattr(bounding, "_factor", lambda *_: build.integer(bounding._WHOLE))


def missing_clip_to_a_found_limit(patch):
    patch.setattr(sizes, "_factor", lambda *_: build.double(1))


def low_threshold(patch):
    threshold = selection.threshold
    patch.setattr(selection, "threshold", lambda *given: threshold(*given) * 3 // 4)


def one_draw_charged(patch):
    patch.setattr(GaussianNoise, "costs", lambda noise, draws: [noise.cost])
    patch.setattr(Allowance, "subtract", lambda *_: None)  # or the gate would stop it first


def limits_not_charged(patch):
    charge = Meter.charge

    def without_the_cheap_stage(meter, costs, *rest, **options):
        dearest = max(cost.mu_squared for (cost,) in costs.values())
        kept = {
            key: [cost if cost.mu_squared > dearest / 2 else Gaussian(0)] for key, (cost,) in costs.items()
        }
        return charge(meter, kept, *rest, **options)

    patch.setattr(Meter, "charge", without_the_cheap_stage)
    patch.setattr(Allowance, "subtract", lambda *_: None)  # or the gate would stop it first


def forgotten_balances(patch):
    exact = BalancedSums.exact
    patch.setattr(BalancedSums, "exact", lambda *given: exact(*given[:-1], b""))


def noiseless_verdicts(patch):
    patch.setattr(sparse, "is_above", lambda _, gap, threshold, offset: gap >= threshold + offset)


def noiseless_threshold(patch):
    patch.setattr(sparse, "draw_offset", lambda _: 0)


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.integration)


def slowest(*case):
    skip = pytest.mark.skipif(not os.environ.get("THOROUGH"), reason="it takes five minutes; set THOROUGH=1")
    return pytest.param(*case, marks=[pytest.mark.integration, skip])


def audited(name, rounds, risk):
    return run_audit(AUDITS[name], (rounds - 0.5) / AUDITS[name].rounds, risk)


@pytest.mark.parametrize("name", AUDITS)
def test_the_gateway_keeps_within_its_charge(name):
    finding = audited(name, 3 if name == "laplace" else 1, 1e-7)  # an ε takes more trials to show
    assert finding.charged > 0 and not finding.leaks
    if finding.trials >= 2000 and finding.unit != "δ":
        assert finding.measured > 0


@pytest.mark.integration
@pytest.mark.parametrize("name", ["found-sums", "counted-keys", "voted-keys"])
def test_audits_whose_trials_share_a_found_limit_raise_no_false_alarm(name):
    finding = run_audit(AUDITS[name], 2, 1e-7)
    assert 0.4 < finding.measured < finding.charged


@pytest.mark.parametrize(
    ("plant", "name", "rounds"),
    [
        (halved_noise, "gaussian", 1),
        (low_threshold, "lone-keys", 1),
        (one_draw_charged, "quantiles", 1),
        slow(forgotten_balances, "standing", 4),
        slow(halved_noise, "standing", 4),
        slow(missing_clip, "gaussian", 1),
        slow(missing_clip_to_a_found_limit, "found-sums", 1),
        slow(missing_clip_to_a_found_limit, "voted-keys", 1),
        slow(halved_noise, "voted-keys", 8),
        slow(halved_noise, "found-sums", 2),
        slow(halved_noise, "counted-keys", 2),
        slow(halved_noise, "laplace", 2),
        slow(halved_noise, "shared-keys", 1),
        slow(halved_noise, "quantiles", 2),
        slow(halved_noise, "exponential", 1),
        slow(halved_noise, "best-totals", 2),
        slow(missing_clip, "best-totals", 1),
        slow(halved_noise, "residuals", 1),
        slow(missing_clip, "residuals", 1),
        slow(halved_noise, "sparse-answers", 1),
        slow(one_draw_charged, "fits", 40),
        # These get few trials from a statement, so they take a minute.
        slow(halved_noise, "fits", 60),
        slow(halved_noise, "found-bounds", 60),
        slow(limits_not_charged, "found-bounds", 50),
        # An epoch gives one trial, so these take minutes. By the noise's law, each misses once in a million.
        slow(noiseless_verdicts, "sparse-verdicts", 200),
        slowest(halved_noise, "sparse-threshold", 1500),
        slowest(noiseless_threshold, "sparse-threshold", 1500),
    ],
)
def test_a_planted_fault_is_caught(plant, name, rounds, monkeypatch):
    plant(monkeypatch)
    finding = audited(name, rounds, 0.01)
    assert finding.leaks, finding


def test_the_sparse_audits_divide_an_epoch_as_the_mechanism_does():
    on_threshold, on_gap = Epoch(Pure(1), Pure(1)).scales
    assert AUDITS["sparse-threshold"].allotted == pytest.approx(PERSON / on_threshold)
    assert AUDITS["sparse-verdicts"].allotted == pytest.approx(2 * PERSON / on_gap)


def command(*arguments):
    app = typer.Typer()
    app.command()(selftest)
    return CliRunner().invoke(app, arguments)


def test_the_command_reports_a_leak_and_fails(monkeypatch):
    missing_clip(monkeypatch)
    result = command("laplace", "--effort", "0.01", "--format", "json")
    (audit,) = json.loads(result.stdout)["audits"]
    assert (audit["audit"], audit["unit"], audit["charged"], audit["verdict"]) == ("laplace", "ε", 1, "LEAKS")
    assert type(result.exception) is GatewayError and "laplace" in result.exception.message


@pytest.mark.parametrize("arguments", ["gauss", "--effort nan", "--effort 0", "--confidence 1"])
def test_a_wrong_argument_is_named(arguments):
    error = command(*arguments.split()).exception
    assert isinstance(error, UsageError) and arguments.split()[0] in error.message
