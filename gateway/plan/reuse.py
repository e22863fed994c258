"""Deciding which stored answers serve a plan, and what is left to pay for. No noisy number affects it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from fractions import Fraction
from functools import cache, cached_property
from heapq import heappop, heappush
from typing import NamedTuple

from accountant import Cost
from accountant.accountant import LONGEST_KEY
from accountant.book import decoding
from accountant.cost import encode
from accountant.storing import Shelf
from gateway.barrier import HEAD_BYTES, LOST, load_of, tag_of, time_of
from gateway.mechanisms.partition_selection import has_types
from gateway.plan.layout import CellLayout
from gateway.plan.model import Plan, QueryBatch, Step
from gateway.queries.objects import Allocation, Query
from gateway.util.digest import digest

_AS_PRECISE = 1 - 1e-9
_LEAST_TOP_UP = Fraction(1, 1000)


@dataclass(frozen=True)
class DrawKey:
    """What a noisy answer is filed under. Ledgers keep its text for good.

    >>> key = DrawKey("s", "c", 2, 0.5, "d", CellLayout((("sex", 3),)))
    >>> key.text, DrawKey.read(key.text) == key
    ('s/c/0002/5.00000000000e-01/d/sex.3;', True)
    """

    subject: str  # a digest of the step's subject, its kind of noise, and the draws that it builds on
    cells: str
    number: int  # among the draws of that subject and those cells
    precision: float
    cost: str  # a digest
    layout: CellLayout | None  # it is left out of a key that it would make too long
    tag: str = ""  # of the load for which it was paid, so that budgets share only draws of the same one
    # The last prune of these cells. A draw that replaces a pruned one must not pass for it: whatever was
    # built on the old keys or limits names them by this text.
    pruned: int = 0

    @staticmethod
    def prefix(*parts: str) -> str:
        """What the texts of all keys with this subject, or this subject and these cells, begin with."""
        return "".join(f"{part}/" for part in parts)

    @property
    def stem(self) -> str:
        """What it begins with under any load."""
        return (
            self.prefix(self.subject, self.cells, f"{self.number:04}", f"{self.precision:.11e}") + self.cost
        )

    @cached_property
    def text(self) -> str:
        start = f"{self.stem}{self.tag and '~'}{self.tag}{f'~{self.pruned}' * bool(self.pruned)}/"
        whole = f"{start}{self.layout or ''}"
        return whole if len(whole) <= LONGEST_KEY else start

    @classmethod
    def read(cls, text: str) -> DrawKey:
        subject, cells, number, precision, paid, laid_out = text.split("/")
        (cost, _, tag), layout = paid.partition("~"), CellLayout.read(laid_out) if laid_out else None
        tag, _, pruned = tag.partition("~")
        return cls(subject, cells, int(number), float(precision), cost, layout, tag, int(pruned or 0))


@dataclass(frozen=True, slots=True)
class Draw:
    """One noisy answer."""

    key: DrawKey
    layout: CellLayout
    allocation: Allocation | None  # None if it is stored


@dataclass(frozen=True, slots=True)
class DrawPlan:
    draws: Mapping[Step, tuple[Draw, ...]]
    stored: Mapping[str, bytes]  # the answers of those that are stored, by key
    read_at: datetime | None = None  # of its stored readings, if another load gave them

    @property
    def due(self) -> list[Draw]:
        return [draw for draws in self.draws.values() for draw in draws if draw.allocation]

    @property
    def costs(self) -> dict[str, list[Cost]]:
        return {draw.key.text: draw.allocation.costs for draw in self.due if draw.allocation}


_Draws = dict[Step, tuple[Draw, ...]]


class _Stored(NamedTuple):
    key: DrawKey
    load: str
    read_at: datetime


class _Listing:
    """The stored draws that could serve one step, earliest first."""

    def __init__(self, stored: list[_Stored], cells: str, pruned: int) -> None:
        self.pruned = pruned
        self.keys = [one.key for one in stored]
        numbers = [key.number for key in self.keys if key.cells == cells]
        self.next_number = max(len(numbers), max(numbers, default=-1) + 1)  # a prune leaves gaps
        self.by_load: defaultdict[str, list[DrawKey]] = defaultdict(list)
        self.by_tag: defaultdict[str, list[DrawKey]] = defaultdict(list)  # read or paid for under that load
        for key, load, _ in stored:
            self.by_load[load].append(key)
            for tag in {key.tag, tag_of(load)}:
                self.by_tag[tag].append(key)


def plan_draws(plan: Plan, shelf: Shelf, load: str) -> DrawPlan:
    """All of a statement's numbers come from one load: the oldest that has them all, or else this one."""
    search = _Search(plan, shelf, load)
    queries = {step: (query, batch) for batch in plan.batches for query, step in batch.steps.items()}
    while True:
        draws = search.best()
        keys = {draw.key.text: step for step, its in draws.items() for draw in its if not draw.allocation}
        stored = shelf.answers(keys)
        older = {key: search.seen[key] for key in keys if search.seen[key].load != load}
        useless = {key for key, answer in stored.items() if answer == LOST}
        for key in older.keys() - useless:
            query, batch = queries[keys[key]]
            useless |= {key} if query is batch.selection and not has_types(stored[key], batch.keys) else set()
        if not useless:
            times = (one.read_at for key, one in older.items() if keys[key] in search.readings)
            return DrawPlan(draws, stored, min(times, default=None))
        search.useless |= useless


def readings(plan: Plan) -> set[Step]:
    """The steps whose results are shown. The keys and limits that a value builds on only steer it."""
    found = set()
    for batch in plan.batches:
        found |= {step for step in map(batch.step_of, batch.values) if not plan.allocations[step].once}
        if batch.selection and (batch.selection.counts or not batch.values):
            found.add(batch.steps[batch.selection])
    return found


class _Search:
    """A statement that was interrupted goes on from the keys and limits that it had found.

    So an attempt names two loads: that of the readings, and the *lender* of the keys and limits, for which
    the statement was paid. Only the pairs that some stored draw attests are tried.
    """

    def __init__(self, plan: Plan, shelf: Shelf, load: str) -> None:
        self._plan, self._shelf, self._load = plan, shelf, load
        self._paid = cache(shelf.paid)
        self._listings: dict[tuple[str, str], _Listing] = {}
        self._firsts: dict[Step, _Listing] = {}  # of the readings that build on nothing
        self._attested: set[tuple[str, str]] = set()
        self._untried: list[tuple[str, str]] = []  # a heap, which grows as the attempts list more subjects
        self.readings = readings(plan)
        self.seen: dict[str, _Stored] = {}
        self.useless: set[str] = set()  # the keys of answers that were lost, or no longer fit their columns

    def best(self) -> _Draws:
        self._untried = sorted(self._attested)
        own = dict(self._under(self._load, None))
        while self._untried:
            load, lender = heappop(self._untried)
            if load != self._load and (whole := self._if_free(load, lender)):
                return whole
        if all(map(self._is_free, own.values())):
            return own
        resumed = (self._if_free(self._load, lender) for lender in sorted({tag for _, tag in self._attested}))
        return next(filter(None, resumed), own)

    def _if_free(self, load: str, lender: str) -> _Draws | None:
        if load != self._load and not all(load in listed.by_load for listed in self._firsts.values()):
            return None  # a live source has a load for each statement, so most must be ruled out cheaply
        found = {}
        for step, draws in self._under(load, lender):
            if draws[-1].allocation and not (load == self._load and self._is_free(draws)):
                return None
            found[step] = draws
        return found

    def _is_free(self, draws: tuple[Draw, ...]) -> bool:
        return not draws[-1].allocation or bool(self._paid(draws[-1].key.stem))

    def _under(self, load: str, lender: str | None) -> Iterator[tuple[Step, tuple[Draw, ...]]]:
        """Each step's draws if that load's answers are used, and the lender's keys and limits."""
        draws: _Draws = {}
        for batch in self._plan.batches:
            for query, step in batch.steps.items():
                if step in draws:
                    continue
                allocation = self._plan.allocations[step]
                # A step's exact answer depends on the very draws that it builds on.
                earlier = sorted(draw.key.text for need in step.needs for draw in draws[need])
                subject = digest(f"{step.subject} {allocation.noise.name} {earlier}")[:32]
                if (listed := self._listings.get((subject, step.cells))) is None:
                    listed = self._listings[subject, step.cells] = self._list(subject, query, batch)
                if not step.needs and step in self.readings and not allocation.once:
                    self._firsts[step] = listed
                blank = DrawKey(
                    subject,
                    step.cells,
                    listed.next_number,
                    0,
                    "",
                    batch.layout,
                    tag_of(self._load),
                    listed.pruned,
                )
                sources = [listed.keys if allocation.once else listed.by_load[load]]
                if lender is not None and step not in self.readings and listed.by_tag[lender]:
                    sources.insert(0, listed.by_tag[lender])
                for keys in sources:
                    usable = [key for key in keys if key.text not in self.useless]
                    draws[step] = _draws(blank, query, allocation, batch, usable)
                    if not draws[step][-1].allocation:
                        break
                if load == self._load:
                    draws[step] = tuple(map(self._as_paid, draws[step]))
                yield step, draws[step]

    def _as_paid(self, draw: Draw) -> Draw:
        """The draw under the key that was paid for, if an earlier load left it without an answer."""
        paid = self._paid(draw.key.stem) if draw.allocation else []
        return replace(draw, key=DrawKey.read(paid[0])) if paid else draw

    def _list(self, subject: str, query: Query, batch: QueryBatch) -> _Listing:
        cells = batch.steps[query].cells
        heads = self._shelf.heads(self._related(subject, query, batch), HEAD_BYTES)
        for text, (time, head) in heads.items():
            with decoding("a stored answer's key or stamp"):
                key, load = DrawKey.read(text), load_of(head)
                self.seen[text] = _Stored(key, load, time_of(load) or datetime.fromisoformat(time))
            for pair in {(load, key.tag), (load, tag_of(load))} - self._attested:
                self._attested.add(pair)
                heappush(self._untried, pair)
        pruned = self._shelf.last_prune(DrawKey.prefix(subject, cells))
        return _Listing([self.seen[text] for text in heads], cells, pruned)

    def _related(self, subject: str, query: Query, batch: QueryBatch) -> list[str]:
        """The stored keys of these very cells, and of any others that add up to them."""
        same = DrawKey.prefix(subject, batch.steps[query].cells)
        if not (query.combines and query.adds_up and batch.axes is not None):
            return self._shelf.keys(same)
        choices = {"", *batch.view.choices()}

        @cache
        def adds_up(layout: str) -> bool:
            if not layout or not choices.issuperset(layout.partition(";")[2].split(",")):
                return False
            with decoding("a stored answer's key"):
                return bool(batch.view.cells_summed(CellLayout.read(layout)))

        keys = self._shelf.keys(DrawKey.prefix(subject))
        return [key for key in keys if key.startswith(same) or adds_up(key.rpartition("/")[2])]


def _draws(
    blank: DrawKey, query: Query, allocation: Allocation, batch: QueryBatch, related: list[DrawKey]
) -> tuple[Draw, ...]:
    """One step's draws. `blank` is its next key, unpriced, and `related` are stored under its subject."""

    def fresh(paid: Allocation) -> Draw:
        precision = math.nextafter(float(paid.noise.precision) * paid.draws, math.inf)
        return Draw(
            replace(blank, precision=precision, cost=digest(encode(paid.costs))[:16]), batch.layout, paid
        )

    noise, same = (
        allocation.noise,
        [Draw(key, batch.layout, None) for key in related if key.cells == blank.cells],
    )
    needed = (
        0 if allocation.once else float(noise.precision) * allocation.draws * allocation.enough * _AS_PRECISE
    )
    if not query.combines:
        return (next((draw for draw in same if draw.key.precision >= needed), None) or fresh(allocation),)

    # The earliest draws that suffice, so that asking again gives the same answer whatever was bought since.
    held = 0.0
    for count, draw in enumerate(same, 1):
        if (held := held + draw.key.precision) >= needed:
            return tuple(same[:count])
    for key in related if query.adds_up and batch.axes is not None else ():
        summed = key.layout and batch.view.cells_summed(key.layout)
        if key.layout and summed and key.precision / summed >= needed:
            return (Draw(key, key.layout, None),)
    if same:
        smaller = noise.with_precision(max(noise.precision - Fraction(held), noise.precision * _LEAST_TOP_UP))
        allocation = replace(allocation, noise=smaller) if query.can_draw(smaller) else allocation
    return (*same, fresh(allocation))
