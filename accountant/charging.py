"""Making one charge in a write transaction: check every balance, log the charge, and update the balances."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from accountant import salts, scopes, space
from accountant.book import PAID, Page
from accountant.budget import Budget
from accountant.chain import CHARGE, CHARGED_TEXT, FIRST, JOINED, OWN, Draft, Request, timestamp
from accountant.cost import Approximate, Cost, Pure, delta_of, encode
from accountant.errors import BudgetExhausted, KeyConflict, PriceExceeded
from accountant.exact import round_up
from accountant.exposure import UNBOUNDED, Exposure, total
from accountant.filters import Filters
from accountant.records import Account
from accountant.scopes import LASTING, Item, Scope
from accountant.space import Filing
from accountant.standing import Standing
from accountant.storing import paid_under, require_same_cost, shared_answer


class Bill(NamedTuple):
    """The amounts that a set of releases adds to an account's spending."""

    amount: Fraction
    delta: Fraction
    releases: int
    exposure: Exposure

    def logged(self) -> dict[str, object]:
        return {"amount": str(self.amount), "delta": str(self.delta), "exposure": self.exposure.parts()}


@dataclass(frozen=True)
class Purchase:
    """The releases that one statement asks to pay for, by key."""

    costs: Mapping[str, Sequence[Cost]]
    exposures: Mapping[str, Exposure]
    shareable: Collection[str]
    stems: Mapping[str, str] = field(default_factory=dict)
    head: bytes = b""
    filings: Mapping[str, Filing] = field(default_factory=dict)
    quota: int | None = None  # of bytes, for the budget
    scopes: Mapping[str, Scope] = field(default_factory=dict)
    to_draw: Collection[str] = ()
    paid: Fraction = Fraction(0)  # the share of the budget that the statement's earlier charges took

    @cached_property
    def texts(self) -> dict[str, str]:
        return {key: encode(costs) for key, costs in self.costs.items()}

    @property
    def periods(self) -> set[str]:
        """The periods whose balances pay for the keys."""
        return {period for key in self.costs if self.costs[key] for period in self.scope(key).split(",")}

    def scope(self, key: str) -> str:
        return self.scopes[key].text if key in self.scopes and self.costs[key] else LASTING

    def item(self, key: str, request: Request, *, joined: bool = False) -> Item:
        tables = scopes.tables_read(self.filing(key).versions, request.tables)
        return Item(self.texts[key], self.scope(key), tables, joined)

    def filing(self, key: str) -> Filing:
        return self.filings.get(key) or Filing()

    def raw(self, keys: Collection[str]) -> list[Cost]:
        return [cost for key in keys for cost in self.costs[key]]

    def bill(self, budget: Budget, keys: Collection[str]) -> Bill:
        raw, exposure = self.raw(keys), total(self.exposures.get(key, UNBOUNDED) for key in keys)
        return Bill(budget.total(raw), round_up(delta_of(raw)), len(keys), exposure)


def charge(
    page: Page, standing: Standing, cap: Account, purchase: Purchase, request: Request
) -> tuple[Account, Fraction, int | None]:
    """Pay for the unpaid keys. Returns the new account, the share paid, and the entry if any key was due."""
    analyst, own, budget, texts = standing.analyst, standing.balance, standing.budget, purchase.texts
    if standing.terms.published_only:
        raise BudgetExhausted("this account has no privacy budget: it may read only what is published")
    answered: dict[str, str] = dict(page.by_key("ledger_answers", "key, cost", own.id, texts))
    for key, text in answered.items():
        require_same_cost(key, text, texts[key])
    if not (due := _due(page, own.id, purchase)):
        _make_room(page, own.id, purchase, texts.keys() - answered.keys(), 0)
        return own, Fraction(0), None

    # The caps must have room for shared draws too, or an answer would show that someone had asked before.
    items = [purchase.item(key, request) for key in due]
    now = timestamp()
    of_budget = scopes.of_budget(items, own.id, analyst, now)
    filters = Filters(page, cap, standing)
    largest = max((filters.price(costs)[0] for costs in of_budget.values()), default=Fraction(0))
    if not request.allows(share := purchase.paid + largest / budget.capacity):
        raise PriceExceeded(share)
    filters.require(of_budget | scopes.of_caps(items, page.pins.caps, now))
    body = request.logged(CHARGED_TEXT)
    if any(listed := [item.scope for item in items]):
        body["scopes"] = listed  # in the order of the costs
    logged = len(json.dumps([body, due])) + space.KEY_BYTES * len(due)  # alike for a shared draw
    _make_room(page, own.id, purchase, texts.keys() - answered.keys(), logged)
    space.add(page, own.id, logged)

    draws = _draws(page, purchase, [key for key in due if key in purchase.shareable and due[key]])
    bill = cap_bill = purchase.bill(budget, due)
    names = salts.aliases(page, due, charging=True)
    body |= bill.logged()
    body |= {
        "account": own.id,
        "costs": {names[key]: text for key, text in due.items()},
        "share": float(largest / budget.capacity),
        "epsilon": _own_epsilon(budget, purchase.raw(due), largest),
    }
    if any(versions := [dict(purchase.filing(key).versions) for key in due]):
        body["versions"] = versions  # in the order of the costs
    if draws:
        body["draws"] = {names[key]: draw for key, draw in draws.items()}
    if JOINED in draws.values():
        cap_bill = purchase.bill(budget, [key for key in due if draws.get(key) != JOINED])
        body["cap"] = cap_bill.logged()
    entry = page.append(Draft(now, CHARGE, analyst, body))
    rows = [(entry, own.id, key, due[key], analyst, draws.get(key, OWN), purchase.scope(key)) for key in due]
    page.insert("ledger_charges", rows)
    items = [purchase.item(key, request, joined=draws.get(key) == JOINED) for key in due]
    lasting = filters.pay(of_budget | scopes.of_caps(items, page.pins.caps, now))
    own = own.charged(*lasting[own.id], bill.releases, bill.exposure)
    page.put_accounts(own, cap.charged(*lasting[cap.id], cap_bill.releases, cap_bill.exposure))
    return own, largest / budget.capacity, entry


def _due(page: Page, account: str, purchase: Purchase) -> dict[str, str]:
    due = dict(purchase.texts)
    for key, text, scope in page.by_key(PAID, "key, cost, scope", account, purchase.texts):
        if text == purchase.texts[key]:
            if scope != purchase.scope(key):
                raise KeyConflict(
                    f"the key {key!r} was paid for under another scope; put the scope in the key"
                )
            if key in purchase.to_draw:
                raise KeyConflict("this budget has just paid for the same draw")
            due.pop(key, None)
    stems = {key: stem for key, stem in purchase.stems.items() if key in due}
    if any(paid_under(page, account, stem) for stem in stems.values()):
        raise KeyConflict("this budget has just paid for the same release under another key")
    if any(page.among("SELECT key FROM ledger_pruned WHERE key", [], stems)):
        raise KeyConflict("an answer with this key has just been pruned")
    return due


def _make_room(page: Page, account: str, purchase: Purchase, keys: Collection[str], logged: int) -> None:
    if keys and purchase.quota is not None:
        space.hold(page, account, {key: purchase.filing(key).size for key in keys}, logged, purchase.quota)


def _draws(page: Page, purchase: Purchase, keys: Collection[str]) -> dict[str, str]:
    rows = page.among(f"SELECT key, cost, scope FROM {PAID} AS paid WHERE draw = ? AND key", [FIRST], keys)
    begun, head, draws = {(key, text): scope for key, text, scope in rows}, purchase.head, {}
    for key in keys:
        text = purchase.texts[key]
        if (key, text) not in begun:
            draws[key] = FIRST
        elif begun[key, text] == purchase.scope(key):
            answer = shared_answer(page, key, text)
            if (answer or head).startswith(head) and (answer is not None or key not in purchase.to_draw):
                draws[key] = JOINED
    return draws


def _own_epsilon(budget: Budget, costs: Sequence[Cost], amount: Fraction) -> float:
    """The ε of one statement alone. For pure releases the sum of their ε is also valid, and often less."""
    bases = [cost.base if isinstance(cost, Approximate) else cost for cost in costs]
    pure = [base.epsilon for base in bases if isinstance(base, Pure)]
    by_rule = budget.epsilon_at(amount)
    return min(by_rule, float(sum(pure))) if len(pure) == len(bases) else by_rule
