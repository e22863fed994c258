"""Dividing one statement's price among its steps, or working it out from the margin that is asked for."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from accountant import Pure, key_delta
from gateway.errors import Refused
from gateway.mechanisms.grids import fits
from gateway.mechanisms.noise import NOISES, GaussianNoise, LaplaceNoise, Noise
from gateway.mechanisms.quantiles import EXACTING_STRENGTH, Search, denominator
from gateway.plan.caveats import DECLARE_KEYS_HINT
from gateway.plan.model import Measurement, Price, Public, Step
from gateway.queries.objects import KeyQuery, LimitQuery, Query, RankQuery, StatisticalQuery, weight_of

LIMIT_WEIGHT = Fraction(3, 20)  # against 1 for the value that the limit is for
_STRONGEST = 1e12


def noise_kind(public: Public) -> type[Noise]:
    usual = "gaussian" if public.budget.supports_gaussian else "laplace"
    name = public.settings.mechanism if public.settings.mechanism in NOISES else usual
    if name == "gaussian" and usual != name:
        message = f"the {public.budget.rule} composition rule cannot charge Gaussian noise"
        raise Refused(message, hint="Use SET gateway.mechanism = 'laplace', or RESET gateway.mechanism.")
    return NOISES[name]


def prices(measurements: Sequence[Measurement], public: Public) -> dict[Step, Price]:
    """A step that stands in several measurements is paid for once."""
    queries = {step: query for measurement in measurements for query, step in measurement.steps.items()}
    if not queries:
        return {}
    if public.settings.margin is not None:
        priced = {step: _for_margin(query, public) for step, query in queries.items()}
    else:
        weights = {s: _weight(q, m.steps) for m in measurements for q, s in m.steps.items()}
        whole = sum(weights.values())
        priced = {step: _for_part(query, weights[step] / whole, public) for step, query in queries.items()}
    for step, query in queries.items():
        _check(query, priced[step].noise)
        if isinstance(query, KeyQuery):
            priced[step] = replace(priced[step], delta=_delta(step, priced, queries, public))
    return priced


def _weight(query: Query, together: Iterable[Query]) -> Fraction:
    match query:
        case KeyQuery():  # a group that is not released has no values at all
            others = (_weight(other, ()) for other in together if other != query)
            return max(Fraction(1), sum(others, Fraction(0)) / 2)
        case LimitQuery():
            return LIMIT_WEIGHT
        case RankQuery():
            return Fraction(len(query.levels))
    return Fraction(1)


def _for_part(query: Query, part: Fraction, public: Public) -> Price:
    if not isinstance(query, RankQuery):
        return Price(_noise(part, public))
    exacting = Search(query, True).probes
    noise = _noise(part / exacting, public)
    if noise.strength >= EXACTING_STRENGTH:
        return Price(noise, exacting, exacting=True)
    probes = Search(query, False).probes
    return Price(_noise(part / probes, public), probes)


def _noise(part: Fraction, public: Public) -> Noise:
    budget, epsilon = public.budget, public.settings.epsilon
    amount = part * budget.capacity / budget.queries
    if noise_kind(public) is LaplaceNoise:
        return LaplaceNoise(budget.pure_for(amount) if epsilon is None else Pure(epsilon * part))
    if epsilon is None:
        return GaussianNoise(budget.gaussian_for(amount))
    return GaussianNoise.with_precision(budget.gaussian_at(epsilon).mu_squared * part)


def _for_margin(query: Query, public: Public) -> Price:
    """A sum gets that margin. Everything else gets the noise that would give a count that margin."""
    kind, margin = noise_kind(public), float(public.settings.margin or 0)
    if isinstance(query, LimitQuery):
        raise Refused(
            f"a margin cannot be promised for {query.of.label}, because nothing declared limits what one person adds",
            hint="Set a price with gateway.epsilon instead, or have the owner declare bounds and max_rows.",
        )
    if isinstance(query, StatisticalQuery) and query.kind == "sum" and query.follows is None:
        sensitivity = (query.sensitivity(kind.norm) or 1) * 1.00001  # what the grid may add
    else:
        counted = None if isinstance(query, KeyQuery) else weight_of(query).follows or weight_of(query)
        sensitivity, margin = ((counted and counted.sensitivity(kind.norm)) or 1), math.floor(margin) + 0.4999
    deviation = margin / kind.tail(float(1 - public.settings.confidence) / 2)
    noise = kind.with_deviation(max(deviation, sensitivity / _STRONGEST), sensitivity)
    return Price(noise, Search(query, False).probes if isinstance(query, RankQuery) else 1)


def _check(query: Query, noise: Noise) -> None:
    if isinstance(query, KeyQuery | LimitQuery):
        return
    weight = weight_of(query)
    if not fits(weight, noise, denominator(query) if isinstance(query, RankQuery) else 1):
        raise Refused(
            f"at this price the noise on {weight.label} would be too large to draw",
            hint="Pay more, ask for fewer aggregates at once, or use SET gateway.bounds = 'auto'.",
        )


def _delta(
    key: Step, priced: Mapping[Step, Price], queries: Mapping[Step, Query], public: Public
) -> Fraction:
    """In proportion to the steps that are drawn afresh whenever this one is, and follow no other keys."""

    def keys_of(step: Step) -> list[Step]:
        return [need for need in step.needs if isinstance(queries[need], KeyQuery)]

    own = [
        s for s in priced if s == key or (keys_of(s)[-1:] == [key] and not isinstance(queries[s], KeyQuery))
    ]
    delta = key_delta(public.budget, public.cap, [cost for step in own for cost in priced[step].costs])
    if float(delta) < 1e-200:
        raise Refused(
            "these group keys are not public, and this budget has no δ with which to release them",
            hint=f"{DECLARE_KEYS_HINT} The owner can also give a δ with `gateway user grant NAME --delta D`.",
        )
    return delta
