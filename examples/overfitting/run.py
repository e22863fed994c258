"""Three experiments on adaptive analysis: python examples/overfitting/run.py [--help]."""

from __future__ import annotations

import argparse
import math
import tempfile
from pathlib import Path

import numpy as np
from analyst import People, gateway_on, methods, overfit
from matplotlib.figure import Figure

from accountant.generalisation import splitting_width, tightness_probability
from accountant.generalisation.planning import Planner

STOPS = 8
WIDTH = 0.05
QUERY_COUNTS = (1000, 10_000, 100_000, 1_000_000)
ALPHA, DELTAS, POINTS, TRIALS = 0.05, (0.002, 0.005, 0.01, 0.02, 0.04), 200, 1000


def overfitting(rows: int, features: int, rng: np.random.Generator) -> Figure:
    sample, training, fresh = (People.drawn(rows, features, rng) for _ in range(3))
    stops = sorted({math.ceil(features * step / STOPS) for step in range(1, STOPS + 1)} | {1})
    figure = Figure(figsize=(11, 3.3), layout="constrained")
    panels = figure.subplots(1, 4, sharey=True)
    print(f"After {features:,} queries on {rows:,} rows:\n{'':18}reported   true")
    with tempfile.TemporaryDirectory() as folder, gateway_on(Path(folder), sample, training) as service:
        for axes, (name, share) in zip(
            panels, methods(service, rows, features + len(stops)).items(), strict=True
        ):
            reported, votes = zip(*overfit(share, stops), strict=True)
            true = [fresh.accuracy(trusted) for trusted in votes]
            print(f"{name:18}{reported[-1]:8.3f}{true[-1]:7.3f}", flush=True)
            axes.plot(stops, reported, "o-", color="tab:red", markersize=4, label="reported")
            axes.plot(stops, true, "o-", color="tab:blue", markersize=4, label="true, on fresh people")
            axes.set(title=name, xlabel="queries", ylim=(0.35, 0.65))
    panels[0].set_ylabel("accuracy of the analyst's model")
    panels[0].legend(frameon=False, loc="lower left")
    figure.suptitle(f"Looking for a pattern in coin flips, on {rows:,} people")
    return figure


def rows_needed() -> Figure:
    plans = [Planner().fewest_units(queries, WIDTH) for queries in QUERY_COUNTS]
    needs = {
        "sample splitting": [(splitting_width(1, queries, 0.05) / WIDTH) ** 2 for queries in QUERY_COUNTS],
        "Gaussian noise": [plan.units if plan else math.nan for plan in plans],
    }
    figure = Figure(figsize=(5.5, 4), layout="constrained")
    axes = figure.subplots()
    print(f"\nRows needed for k adaptive queries to be within {WIDTH}, at 95%:")
    for name, rows in needs.items():
        power = np.polyfit(np.log(QUERY_COUNTS), np.log(rows), 1)[0]
        print(f"{name:18}grow as k^{power:.2f}, to {rows[-1]:,.0f} at k = {QUERY_COUNTS[-1]:,}")
        axes.loglog(QUERY_COUNTS, rows, "o-", label=f"{name}: $k^{{{power:.2f}}}$")
    axes.set(title=f"Rows for a 95% width of {WIDTH}", xlabel="queries, k", ylabel="rows")
    axes.legend(frameon=False)
    return figure


def tightness(rng: np.random.Generator) -> None:
    """Lemma 7.4 of Bassily et al. (2016), on made-up numbers only: this mechanism publishes raw data."""
    print(f"\nPublishing each of {round(1 / ALPHA)} blocks with probability δ is (0, δ)-stable. How often")
    print(f"'was this point published?' is then {ALPHA} higher on the sample than on fresh points:")
    print("    δ  observed  expected  δ/(2α)")
    for delta in DELTAS:
        overfits = 0
        for _ in range(TRIALS):
            sample, fresh = rng.random((2, round(1 / ALPHA), POINTS // round(1 / ALPHA)))
            published = sample[rng.random(len(sample)) < delta]
            overfits += np.isin(sample, published).mean() - np.isin(fresh, published).mean() >= ALPHA
        expected = tightness_probability(ALPHA, delta)
        print(f"{delta:5}{overfits / TRIALS:10.3f}{expected:10.3f}{delta / (2 * ALPHA):8.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--queries", type=int, default=400, help="features that the analyst tries")
    parser.add_argument("--seed", type=int, default=0, help="of the made-up people; noise has no seed")
    parser.add_argument("--into", type=Path, default=Path(), help="the folder for the plots")
    options = parser.parse_args()
    if not (1 <= options.queries <= 1000 and 100 <= options.rows <= 100_000):
        parser.error("give from 1 to 1,000 queries, and from 100 to 100,000 rows")
    options.into.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(options.seed)
    overfitting(options.rows, options.queries, rng).savefig(options.into / "overfitting.png", dpi=90)
    rows_needed().savefig(options.into / "rows-needed.png", dpi=90)
    tightness(rng)
    print(f"\nThe plots are overfitting.png and rows-needed.png, in {options.into.resolve()}")


if __name__ == "__main__":
    main()
