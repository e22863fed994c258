"""What one release costs, in its mechanism's own terms. The ledger records these; a rule converts them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

_MOST_BITS = 8192  # keeps a cost's text within what Python converts to and from integers


def _make_exact(cost: object, field: str) -> None:
    given = getattr(cost, field)
    try:
        value = given if type(given) is Fraction else Fraction(given)
    except (ArithmeticError, TypeError, ValueError):
        raise ValueError(f"{field} must be a finite number, not {given!r}") from None
    if value.numerator < 0:
        raise ValueError(f"{field} cannot be negative")
    if max(value.numerator.bit_length(), value.denominator.bit_length()) > _MOST_BITS:
        raise ValueError(f"{field} must be a ratio of integers of at most {_MOST_BITS} bits")
    object.__setattr__(cost, field, value)


@dataclass(frozen=True, slots=True)
class Gaussian:
    """μ-Gaussian differential privacy: noise of deviation σ on L2 sensitivity Δ has μ = Δ/σ."""

    mu_squared: Fraction

    def __post_init__(self) -> None:
        _make_exact(self, "mu_squared")


@dataclass(frozen=True, slots=True)
class Pure:
    """ε-differential privacy: Laplace noise of scale b on L1 sensitivity Δ has ε = Δ/b."""

    epsilon: Fraction

    def __post_init__(self) -> None:
        _make_exact(self, "epsilon")


@dataclass(frozen=True, slots=True)
class BoundedRange:
    """One run of the exponential mechanism, whose privacy loss lies in an interval of length η.

    The `gaussian` and `zcdp` rules charge a multiple of η², so there it also covers several runs whose
    squared ranges sum to η². The `basic` and `advanced` rules take η as a pure ε, which covers one run only.
    """

    eta: Fraction

    def __post_init__(self) -> None:
        _make_exact(self, "eta")


@dataclass(frozen=True, slots=True)
class Approximate:
    """A release that is as private as `base`, except with probability `delta`."""

    base: Gaussian | Pure
    delta: Fraction

    def __post_init__(self) -> None:
        if not isinstance(self.base, Gaussian | Pure):
            raise ValueError("base must be a Gaussian or a Pure cost")
        _make_exact(self, "delta")
        if self.delta > 1:
            raise ValueError("delta is a probability, and cannot exceed 1")


Cost = Gaussian | Pure | BoundedRange | Approximate


def delta_of(costs: Iterable[Cost]) -> Fraction:
    return sum((cost.delta for cost in costs if isinstance(cost, Approximate)), Fraction(0))


def encode(costs: Iterable[Cost]) -> str:
    """The ledger's text for some costs, whatever their order.

    >>> encode([Pure(Fraction(1, 3)), Approximate(Gaussian(Fraction(2)), Fraction(1, 1000))])
    'gaussian:2:1/1000 pure:1/3'
    """
    return " ".join(sorted(map(_encode_one, costs)))


def _encode_one(cost: Cost) -> str:
    match cost:
        case Gaussian(mu_squared):
            return f"gaussian:{mu_squared}"
        case Pure(epsilon):
            return f"pure:{epsilon}"
        case BoundedRange(eta):
            return f"range:{eta}"
        case Approximate(base, delta):
            return f"{_encode_one(base)}:{delta}"
    raise ValueError(f"{cost!r} is not a cost")


@lru_cache(maxsize=4096)
def decode(text: str) -> tuple[Cost, ...]:
    return tuple(map(_decode_one, text.split()))


def _decode_one(text: str) -> Cost:
    match text.split(":"):
        case ["gaussian", value]:
            return Gaussian(Fraction(value))
        case ["pure", value]:
            return Pure(Fraction(value))
        case ["range", value]:
            return BoundedRange(Fraction(value))
        case ["gaussian", value, delta]:
            return Approximate(Gaussian(Fraction(value)), Fraction(delta))
        case ["pure", value, delta]:
            return Approximate(Pure(Fraction(value)), Fraction(delta))
    raise ValueError(f"{text!r} is not a cost")
