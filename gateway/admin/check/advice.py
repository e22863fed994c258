"""The changes to try on a statement, and the one that would help a column most.

Changes that cost no budget come first: wider limits, another `gateway.bounds`, declared keys. Then come
twice the ε, and larger groups. Other bounds and prices are tried on the statement alone, and their error is
measured.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from accountant import Budget
from gateway.admin.check.accuracy import Accuracy, is_better
from gateway.settings import MAX_EPSILON, Settings
from gateway.util.figures import figure, rough_percent

_GOOD_ENOUGH = 0.01  # an error that needs no advice
_NOTABLY = 0.75  # of an error: a smaller gain is not worth a change
_HOPELESS = 0.25
_MOST_GROUPS = 0.9


@dataclass(frozen=True, slots=True)
class Change:
    name: str  # of the setting
    value: str

    def applied(self, settings: Settings) -> Settings:
        return settings.with_value(self.name, self.value)


@dataclass(frozen=True, slots=True)
class Trial:
    """What one change made of one column."""

    change: Change
    accuracy: Accuracy
    price: float


@dataclass(frozen=True, slots=True)
class Finding:
    """One noisy column, as it is asked for."""

    name: str
    accuracy: Accuracy
    cut: float | None  # the bias from the policy's limits alone
    withheld: bool  # its missing values are groups that were not released
    exceeded: Sequence[str]  # the limits that the statement's data goes past
    advice: str | None = None

    @property
    def needs_advice(self) -> bool:
        return self.accuracy.loss > _GOOD_ENOUGH

    @property
    def is_cut_short(self) -> bool:
        return abs(self.cut or 0) > self.accuracy.loss / 2


def other_bounds(settings: Settings, findings: Sequence[Finding]) -> Iterator[Change]:
    def is_biased(it: Accuracy) -> bool:
        return abs(it.bias or 0) > max(it.loss / 2, it.bias_margin or 0)

    open_ = [it for it in findings if it.needs_advice and not it.is_cut_short]
    if open_ and settings.bounds != "best":
        yield Change("bounds", "best")
    elif any(is_biased(it.accuracy) for it in open_):
        yield Change("bounds", "declared")


def higher_price(settings: Settings, budget: Budget, price: float) -> Change:
    """Twice the ε."""
    amount = (Fraction(price) if settings.margin and price else Fraction(1, budget.queries)) * budget.capacity
    is_pure = settings.mechanism == "laplace" or not budget.supports_gaussian
    own = settings.epsilon or (budget.pure_for(amount).epsilon if is_pure else budget.epsilon_at(amount))
    return Change("epsilon", f"{min(2 * float(own), MAX_EPSILON):.2g}")


def free_advice(finding: Finding, trials: Sequence[Trial]) -> str | None:
    """A change that costs no budget, if one helps."""
    if finding.is_cut_short:
        cut = finding.cut or 0
        effect = f"even without noise it is {rough_percent(abs(cut))} too {'low' if cut < 0 else 'high'}"
        if finding.exceeded:
            return f"Widen {' or '.join(finding.exceeded)}: {effect}."
        return f"No price helps: {effect}."
    for trial in trials:
        if trial.change.name == "bounds" and is_better(trial.accuracy, finding.accuracy, _NOTABLY):
            value = trial.change.value
            how = 'Write bounds = "best" under [analyst], or add' if value == "best" else "Add"
            return f"{how} the hint /*+ bounds({value}) */: {_outcome(trial, finding)}."
    if finding.withheld and finding.accuracy.found < _MOST_GROUPS:
        return (
            f"Declare the keys' values or range in full, or use coarser groups: "
            f"{rough_percent(1 - finding.accuracy.found)} of the groups are left out."
        )
    return None


def advised(finding: Finding, trials: Sequence[Trial], rows: int) -> Finding:
    if not finding.needs_advice:
        return finding
    advice = free_advice(finding, trials)
    if not advice and (paid := next((it for it in trials if it.change.name == "epsilon"), None)):
        outcome = f"for {rough_percent(paid.price)} of the budget, {_outcome(paid, finding)}"
        if not paid.price:
            advice = "No price helps: it is answered from what the policy declares."
        elif paid.accuracy.loss > _HOPELESS and not paid.accuracy.is_time:
            remedy = "Use fewer and larger groups" if rows > 1 else "Ask about more people"
            advice = f"{remedy}: even {outcome}."
        elif paid.accuracy.loss > _NOTABLY * finding.accuracy.loss:
            advice = f"No change that was tried helped clearly: {outcome}."
        else:
            advice = f"Pay more, with the hint /*+ epsilon({paid.change.value}) */: {outcome}."
    return replace(finding, advice=advice)


def error_text(accuracy: Accuracy) -> str:
    if accuracy.error is not None:
        return rough_percent(accuracy.error) + " wrong" * (accuracy.absolute_error is None)
    if accuracy.absolute_error is None:
        return "no value"
    return f"{figure(accuracy.absolute_error)}{' days' if accuracy.is_time else ' from 0'}"


def _outcome(trial: Trial, finding: Finding) -> str:
    if not trial.accuracy.found:
        return "none of the right values appear"
    text = f"the error is {error_text(trial.accuracy).removesuffix(' wrong')}"
    if min(trial.accuracy.found, finding.accuracy.found) < _MOST_GROUPS:
        text += f", and {rough_percent(trial.accuracy.found)} of the right values appear"
    return text
