"""A month of releases for one charge, with each unit clipped by a balance that lasts the month.

A unit's vector in a release is scaled down until its squared length fits what is left of K² steps. It is a
function of that unit's rows and balance alone, so each release is a Gaussian whose shift is fixed by the
past, and the squared shifts add up to at most K² on every path. By the filter theorem of Koskela, Tobaben
and Honkela (2023), all the releases together cost what one of sensitivity K does. The balances are stored,
and not worked out again from old rows, so that holds whatever happens to those rows.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from accountant import Cost
from accountant.cost import encode
from adapters import build
from adapters.tree import Aggregate, Project, Relation
from adapters.types import BIGINT, Kind
from gateway.barrier.bounding import Term, capped, folds_of
from gateway.barrier.cells import Cells
from gateway.barrier.days import Days
from gateway.barrier.measurement import perturb
from gateway.barrier.noise import GaussianNoise
from gateway.barrier.reader import PrivateReader
from gateway.barrier.stored import Floats
from gateway.util.digest import digest

PREFIX = "standing/"  # of the keys of these charges, and of no others
ID_KINDS = (Kind.INTEGER, Kind.TEXT)  # in which equal values are written alike
K = 2**20  # with `MAX_CELLS`, a squared length fits 64 bits
_ID_BYTES = 16

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Account:
    """The charge for a month of releases."""

    name: str
    noises: tuple[GaussianNoise, ...]  # one for each term. Each has a balance of its own
    days: Days  # all that any of the releases may read
    expires: date  # the balances are deleted once this day is sealed

    @property
    def costs(self) -> list[Cost]:
        if not all(isinstance(noise, GaussianNoise) for noise in self.noises):
            raise TypeError("balances need Gaussian noise")
        return self.days.priced(noise.cost for noise in self.noises)

    @cached_property
    def key(self) -> str:
        """Another order of the noises is another charge, or a balance could serve a dearer noise."""
        return PREFIX + digest(repr((self.name, [encode([one.cost]) for one in self.noises], self.days)))[:48]


@dataclass(frozen=True, eq=False)
class BalancedSums:
    """Each term's total in every cell. A term's grid gives the value that K steps stand for."""

    rows: Relation
    cells: Cells
    terms: tuple[Term, ...]
    allowance: Fraction  # the share of K² that a unit may have used after this, unless it is the unit's first
    closes: bool  # whether it is the last

    def measure(
        self, reader: PrivateReader, account: Account, secret: bytes, stored: bytes
    ) -> tuple[list[Floats], bytes]:
        """The noisy totals, and the new balances. Those are as private as the rows."""
        exact, balances = self.exact(reader, account, secret, stored)
        noisy = (perturb(noise, totals, K) for noise, totals in zip(account.noises, exact, strict=True))
        steps = (term.grid.bound / K for term in self.terms)
        return [np.array(one, np.float64) * step for one, step in zip(noisy, steps, strict=True)], balances

    def exact(
        self, reader: PrivateReader, account: Account, secret: bytes, stored: bytes
    ) -> tuple[list[list[int]], bytes]:
        private = reader.checked(self.rows)
        unit, kind = private.unit.column, private.unit.column.type.kind
        head = digest(repr((private.unit.entity, kind.name))).encode()
        # Rows have no lasting id, and under another entity or type the same person would start afresh.
        if (
            private.unit.entity[0] != "unit"
            or kind not in ID_KINDS
            or (stored and not stored.startswith(head))
        ):
            raise ValueError("balances need units that have one id all month")
        if len(self.terms) != len(account.noises) or not 0 <= self.allowance <= 1:
            raise ValueError("a release must fit its account")

        rows, cell = self.cells.assign(private.relation)
        folds = folds_of(self.terms, private.relation)
        amounts = [(build.new_column(BIGINT), capped(term, folds[term][0])) for term in self.terms]
        each = Aggregate(rows, build.same(unit, cell), tuple(folds.values()))
        found = reader.run(Project(each, (*build.same(unit, cell), *amounts)))
        numbers = np.array([row[1:] for row in found], np.int64).reshape(-1, 1 + len(self.terms))

        key = hashlib.sha256(secret + account.key.encode()).digest()
        hashed = (hashlib.blake2b(repr(row[0]).encode(), digest_size=_ID_BYTES, key=key) for row in found)
        record = np.dtype([("id", f"S{_ID_BYTES}"), ("used", "<i8", (len(self.terms),))])
        before = np.frombuffer(stored[len(head) :], record)
        seen = np.frombuffer(b"".join(one.digest() for one in hashed), record["id"])
        ids, places = np.unique(np.concatenate([before["id"], seen]), return_inverse=True)
        after = np.zeros(len(ids), record)
        after["id"], after["used"][places[: len(before)]] = ids, before["used"]

        order = np.argsort(numbers[:, 0], kind="stable")  # so that no sum depends on the engine's order
        units, numbers = places[len(before) :][order], numbers[order]
        left = np.where(after["used"], np.maximum(int(self.allowance * K * K) - after["used"], 0), K * K)
        totals = np.zeros((len(self.terms), self.cells.count), np.int64)
        for at, steps in enumerate(_clipped(self.terms, units, numbers[:, 1:], left)):
            lengths = np.zeros(len(ids), np.int64)
            np.add.at(lengths, units, steps * steps)
            fits = lengths <= left[:, at]  # in integers, so that nothing rests on how floats round
            np.add.at(totals[at], numbers[:, 0], steps * fits[units])
            after["used"][:, at] += lengths * fits
        return totals.tolist(), head + after.tobytes()


def _clipped(terms: Sequence[Term], units: Integers, amounts: Integers, left: Integers) -> list[Integers]:
    """Each term's amounts in steps, scaled to what is left, and at least as much as the one it follows."""
    steps, factors = {}, {}
    for at, term in enumerate(terms):
        steps[term] = amounts[:, at] * (term.steps_each * K / term.grid.limit)
        squares = np.bincount(units, steps[term] ** 2, len(left))
        factors[term] = np.minimum(np.sqrt(left[:, at] / np.maximum(squares, 1)) * (1 - 1e-9), 1)
    least = (np.minimum(factors[term], factors[term.follows or term]) for term in terms)
    scaled = (steps[term] * factor[units] for term, factor in zip(terms, least, strict=True))
    return [np.clip(one, -K, K).astype(np.int64) for one in scaled]
