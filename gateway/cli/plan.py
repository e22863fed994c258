"""`gateway plan`: a budget under which answers hold for the population. It reads no policy and no data."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import FormatOption
from gateway.cli.output import Format, print_csv, print_json, print_table
from gateway.errors import UsageError
from gateway.util.figures import counted

if TYPE_CHECKING:
    from accountant.generalisation.planning import BudgetPlan, Planner


def plan(
    rows: Annotated[int | None, typer.Option(metavar="N", help="The number of people in the sample.")] = None,
    queries: Annotated[
        int | None,
        typer.Option(
            metavar="K", help="The number of counts, each of which may be chosen after seeing the last."
        ),
    ] = None,
    width: Annotated[
        float | None,
        typer.Option(metavar="W", help="The margin wanted on a share: 0.04 means ±4 percentage points."),
    ] = None,
    confidence: Annotated[
        float, typer.Option(metavar="C", help="The chance that all the margins hold at once.")
    ] = 0.95,
    max_epsilon: Annotated[float, typer.Option(metavar="E", help="The largest ε to consider.")] = 1.0,
    format: FormatOption = Format.TABLE,
) -> None:
    """Find a budget whose answers hold for the population.

    Give two of --rows, --queries and --width. It prints the third, and the budget to write in the policy.
    It reads no policy or data.
    """
    from accountant.generalisation.planning import MOST_QUERIES, MOST_UNITS, USELESS, Planner

    if (rows, queries, width).count(None) != 1:
        raise UsageError(
            "give two of --rows, --queries and --width, and the plan gives the third",
            hint="For example: gateway plan --rows 1000000 --queries 1000",
        )
    for option, value, holds, expected in (
        ("--rows", rows, rows is None or 1 <= rows <= MOST_UNITS, f"from 1 to {MOST_UNITS:,}"),
        (
            "--queries",
            queries,
            queries is None or 1 <= queries <= MOST_QUERIES,
            f"from 1 to {MOST_QUERIES:,}",
        ),
        ("--width", width, width is None or 0 < width < USELESS, "above 0 and below 0.5: 0.04 is ±4 points"),
        ("--confidence", confidence, 0.5 <= confidence <= 0.999999, "from 0.5 to 0.999999"),
        ("--max-epsilon", max_epsilon, 1e-6 <= max_epsilon <= 100, "from 1e-6 to 100"),
    ):
        if not holds:
            raise UsageError(f"{option} cannot be {value}; it must be {expected}")
    planner = Planner(confidence, Fraction(str(max_epsilon)))
    if rows is None:
        found = planner.fewest_units(queries or 1, width or USELESS)
    elif queries is None:
        found = planner.most_queries(rows, width or USELESS)
    else:
        found = planner.best(rows, queries)
    if found is None:
        raise _impossible(planner, rows, queries, width)
    _print(found, planner, format)


def _impossible(planner: Planner, rows: int | None, queries: int | None, width: float | None) -> UsageError:
    from accountant.generalisation.planning import MOST_UNITS, USELESS

    units, count, goal = rows or MOST_UNITS, queries or 1, width or USELESS / 2
    possible = []
    if nearest := planner.best(units, count):
        possible.append(_sentence(nearest))
    if queries is not None and (fewer := planner.most_queries(units, goal)):
        possible.append(_sentence(fewer))
    if rows is not None and (larger := planner.fewest_units(count, goal)):
        possible.append(_sentence(larger))
    if not possible and (rough := planner.fewest_units(count, USELESS / 2)):
        possible.append(_sentence(rough))
    wanted = "a useful width" if width is None else f"a width of {width:g}"
    return UsageError(
        f"no budget up to ε = {float(planner.most_epsilon):g} gives {wanted}"
        f" for {counted(count, 'query', 'queries')} on {counted(units, 'row')}",
        hint="\n".join(["These are possible:", *possible]) if possible else "Allow a larger --max-epsilon.",
    )


def _sentence(found: BudgetPlan) -> str:
    queries = counted(found.queries, "query", "queries")
    return f"{queries} on {found.units:,} rows, each within ±{_rounded_up(found.width)}"


def _rounded_up(width: float) -> str:
    scale = 10 ** (2 - math.floor(math.log10(width)))
    return f"{math.ceil(width * scale) / scale:.3g}"


def _print(found: BudgetPlan, planner: Planner, format: Format) -> None:
    from accountant.generalisation.planning import width_by_splitting, width_by_theorem

    budget = found.budget
    splitting = width_by_splitting(found.units, found.queries, planner.confidence)
    theorem = width_by_theorem(found.units, found.queries, planner.confidence)
    facts = {
        "rows": found.units,
        "queries": found.queries,
        "width": found.width,
        "confidence": planner.confidence,
        "route": found.route,
        "sigma": found.sigma,
        "epsilon": float(budget.epsilon),
        "delta": float(budget.delta),
        "policy_queries": budget.queries,
        "splitting_width": splitting,
        "theorem_width": theorem,
    }
    if format is Format.JSON:
        print_json(facts)
    elif format is Format.CSV:
        print_csv(list(facts), [list(facts.values())])
    else:
        print(f"{_sentence(found)} of the population's share,")
        print(f"all at once with {100 * planner.confidence:.10g}% confidence, however they are chosen.\n")
        others = {"exact answers on a split sample": splitting, "Theorem 7.2 of Bassily et al.": theorem}
        print_table(
            ["method", "width"],
            [
                [f"this budget ({found.route} bound)", _rounded_up(found.width)],
                *([name, "over 0.5" if other is None else f"{other:.3g}"] for name, other in others.items()),
            ],
        )
        print("\nFor the policy, whose [budget] must be at least as large:\n\n[analyst]")
        print(f"epsilon = {float(budget.epsilon):.12g}\ndelta = {float(budget.delta):g}")
        print(f"queries = {budget.queries}  # {budget.queries - found.queries} of them pay to count the rows")
        print(f"\nEach count gets noise of standard deviation {found.sigma:,.0f}.")
        if budget.epsilon == planner.most_epsilon:
            print("A larger --max-epsilon may give a better plan, with weaker privacy.")
