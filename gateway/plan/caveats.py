"""What an analyst must be told to read an answer rightly. Under `gateway.strict` it is refused instead."""

from __future__ import annotations

from collections.abc import Sequence

from adapters.tree import Expr, Fold
from gateway.errors import Refused
from gateway.estimates.estimators import Estimator
from gateway.mechanisms.quantiles import percentile_hint
from gateway.queries.labels import label
from gateway.result import Notice


class Caveats:
    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._notices: dict[Notice, None] = {}
        self.names: dict[Expr | Fold, str] = {}  # the analyst's own, for keys and aggregates

    def name(self, node: Expr | Fold) -> str:
        return self.names.get(node) or label(node)

    @property
    def notices(self) -> tuple[Notice, ...]:
        return tuple(self._notices)

    def branch(self) -> Caveats:
        """For a way of planning that may be given up."""
        other = Caveats(self._strict)
        other.names = self.names
        return other

    def merge(self, other: Caveats) -> None:
        self._notices |= other._notices

    def about_final_cells(self, beside: Sequence[str], *, looks_back: bool, is_cut: bool) -> None:
        if is_cut:
            self.tell(Notice("rolling windows that reach past the last complete day are left out"))
        if beside:
            self.tell(
                Notice(
                    f"each day's number uses {', '.join(beside)} as it was when that day was first measured, "
                    "and later changes do not affect it"
                )
            )
        if looks_back:
            message = (
                "the first day of the range also looks back at rows of the day before, outside the range"
            )
            self.add(message, "This keeps a day's number the same when the range moves.")

    def add(self, message: str, hint: str, position: int | None = None, *, shown: bool = True) -> None:
        if self._strict:
            hint = f"{hint} Or allow it with SET gateway.strict = off."
            raise Refused(f"gateway.strict is on, and {message}", hint=hint, position=position)
        if shown:
            self._notices[Notice(message, hint)] = None

    def gives_bound(self, fold: Fold) -> None:
        message = f"{self.name(fold)} gives the column's declared bound, not a value from the data"
        self.add(message, percentile_hint(fold.function == "max"), fold.position)

    def about(self, fold: Fold, estimator: Estimator) -> None:
        if caveat := estimator.caveat():
            self.add(f"{self.name(fold)} {caveat[0]}", caveat[1], fold.position)

    def counts_at_most(self, rows: int, folds: Sequence[Fold]) -> None:
        names = ", ".join(dict.fromkeys(map(self.name, folds)))
        self.tell(
            Notice(
                f"each person counts for at most {rows:,} rows in {names}, as the policy declares. "
                "People with more are scaled down, and the margins do not cover that loss",
                "SET gateway.bounds = 'best' gives margins that allow for it.",
            )
        )

    def assumes_rows(self, names: Sequence[str]) -> None:
        self.tell(
            Notice(
                f"{', '.join(dict.fromkeys(names))} is worked out from the GROUP BY key, not from the "
                "rows. That assumes that every group has rows, and that the NULL group holds only NULLs",
                "count(*) shows which groups have rows. Undeclared values go in the NULL group.",
            )
        )

    def takes_in_empty_groups(self, names: Sequence[str], keys: Sequence[str]) -> None:
        message = f"{', '.join(names)} includes every possible group of {', '.join(keys)}, even empty ones"
        self.tell(Notice(message, "Limit the keys in WHERE to the range that has data."))

    def tell(self, notice: Notice) -> None:
        """Advice, which strictness does not turn into a refusal."""
        self._notices[notice] = None

    def hides_rare_keys(self, keys: Sequence[Expr]) -> None:
        """The notice itself comes with the answer, which knows the threshold."""
        message = (
            f"grouping by {', '.join(map(self.name, keys))} leaves out the groups that few people are in"
        )
        self.add(message, DECLARE_KEYS_HINT, shown=False)

    def lists_domain(self, keys: Sequence[Expr]) -> None:
        message = (
            f"these are the values that {', '.join(map(self.name, keys))} can "
            "take, whether or not anybody has them"
        )
        self.tell(Notice(message, "Add count(*) to see how many do."))

    def probe(self) -> None:
        message = "LIMIT 1 on private rows is taken as a request for the columns, and gives no rows"
        self.add(message, "Use LIMIT 0 to see the columns, and aggregates to see the data.")


def one_row_notice(table: str) -> Notice:
    """For a filter that is answered from a measurement of all rows, since `max_rows` is declared as 1."""
    return Notice(
        f"each person counts for one row of {table}, as the policy declares. Anyone who has more rows "
        "may be scaled down, even if only one of them passes the filter",
        "The owner's `gateway check` tells whether anybody has more.",
    )


FOUND_LIMIT_HINT = (
    "The gateway chose the limit privately, to keep the noise low. "
    "Margins allow for what it seems to cut off, and noise_margin() gives the noise alone."
)
DECLARED_LIMIT_HINT = (
    "The margin does not cover what that limit cuts off. With a higher gateway.epsilon, fewer people suffice."
)
DECLARE_KEYS_HINT = (
    "To get every group, list the keys with WHERE … IN (…), join a public table of them, "
    "or have the owner declare the column's values or bounds."
)
