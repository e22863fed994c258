"""Errors and time of the census's publication: python -m benchmarks.publishing [RELEASES [PART]]."""

import math
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import combinations
from pathlib import Path

import numpy as np

from benchmarks.synthetic import write_census
from gateway.caller import Caller
from tests.publishing.support import publish
from tests.support.gateway import serving

FILTERS = 500
CHARTS = (
    "CASE WHEN age < 30 THEN 'young' WHEN age < 60 THEN 'middle' ELSE 'old' END",
    "education",
    "occupation",
    "income_band",
)
CHOSEN = ("native_country", "workclass", "race")  # a viewer's filter is one value of one of these


def new_release(gateway, number):
    """Each ε is a little different, or the last publication would be found again."""
    publish(gateway, "census", 1 - Fraction(number, 10**9))
    return gateway.service.published(["census"], Caller(""))["census"]


def places(census, column):
    values = census[column.name]
    return np.digitize(values, column.cuts) if column.cuts else values.map(column.values.index).to_numpy()


def condition(column, rng):
    """A random range of bins or set of values, and its places."""
    count = len(column.values)
    if column.cuts:
        first, last = sorted(rng.integers(count, size=2))
        return f"{column.name} BETWEEN {column.spans[first][0]} AND {column.spans[last][1]}", range(
            first, last + 1
        )
    chosen = rng.choice(count, rng.integers(1, count + 1), replace=False)
    return f"{column.name} IN ({', '.join(repr(column.values[at]) for at in chosen)})", chosen


def questions(analyst, publication, truth):
    """Each one's kind, its value as a function of the marginals, and the margin that the gateway states."""
    rng = np.random.default_rng(0)
    for _ in range(FILTERS):
        pair = [publication.columns[at] for at in sorted(rng.choice(len(publication.columns), 2, False))]
        (first, rows), (second, columns) = (condition(one, rng) for one in pair)
        names = tuple(one.name for one in pair)

        def count(marginals, names=names, box=np.ix_(rows, columns)):  # noqa: B008
            return max(round(marginals[names][box].sum()), 0)

        def share(marginals, names=names, rows=rows, count=count):
            return count(marginals) / marginals[names][rows, :-1].sum()

        asked = [("filters", count, f"SELECT count(*) FROM census WHERE {first} AND {second}")]
        if min(count(truth), truth[names][rows].sum() - count(truth)) > 1000:
            ratio = "count(*)::float / sum(count(*)) OVER ()"
            sql = f"SELECT {ratio} FROM census WHERE {first} GROUP BY {second}"
            sql += f" ORDER BY {second} DESC NULLS LAST"
            asked.append(("shares", share, sql))
        for kind, value, sql in asked:
            result = analyst.ask(sql, mechanism="published")
            assert math.isclose(result.rows[0][0], value({names: publication.marginal(names)}), rel_tol=1e-3)
            yield kind, value, result.margins[0][0]


def accuracy(gateway, census, releases):
    """The statements are asked of the first release. Of the others, the same cells are added up here."""
    publication = new_release(gateway, 0)
    codes = {one.name: places(census, one) for one in publication.columns}
    every = [*combinations(codes, 1), *combinations(codes, 2)]
    truth = {names: np.zeros([publication.sizes[name] for name in names]) for names in every}
    for names, counts in truth.items():
        np.add.at(counts, tuple(codes[name] for name in names), 1)
    asked, squares, covered = list(questions(gateway.analyst(), publication, truth)), [], defaultdict(list)
    for number in range(releases):
        publication = new_release(gateway, number)
        noisy = {names: publication.marginal(names) for names in every}
        squares += [(noisy[names] - truth[names]).ravel() ** 2 for names in every]
        for kind, value, margin in asked:
            covered[kind].append(hit := abs(value(noisy) - value(truth)) <= margin)
            if kind == "filters" and value(truth) > margin:  # the others gain by being cut at zero
                covered["filters whose count is above its margin"].append(hit)
    error, worst = np.concatenate(squares).mean() ** 0.5, max(map(publication.deviation, every))
    print(f"{len(every)} marginals: root mean square error {error:.2f}, largest deviation {worst:.2f}")
    for kind, hits in covered.items():
        print(
            f"95% margins cover {np.mean(hits):.2%} of {len(hits) // releases} {kind}, in {releases} releases"
        )


def timed(analyst, sql, **settings):
    start = time.perf_counter()
    analyst.ask(sql, **settings)
    return 1000 * (time.perf_counter() - start)


def viewers(gateway, census, _):
    """A comment makes a statement new to the service's memory, so that it is planned again."""
    publish(gateway, "census", 4)
    filters = [f"{name} = '{value}'" for name in CHOSEN for value in census[name].unique()][:50]
    times, spent, free = {}, 0, Counter()
    for test in filters:
        viewer, payer = gateway.analyst(3), gateway.analyst(3)
        for key in CHARTS:
            sql = f"SELECT {key}, count(*) FROM census WHERE {test} GROUP BY 1"
            payer.ask(sql, mechanism="gaussian")
            for way, analyst, mechanism in (("covered", viewer, "published"), ("stored", payer, "gaussian")):
                for name in ("planned anew", "asked again"):
                    times.setdefault((name, way), []).append(
                        timed(analyst, f"{sql} -- anew", mechanism=mechanism)
                    )
            free[key] += "answered from a publication" in viewer.explain(sql)
        spent += viewer.spent
    print(f"{len(filters)} viewers of {len(CHARTS)} charts spent {float(spent):.2%} of a budget")
    print(f"With no mechanism chosen, each chart would be free for so many: {dict(free)}")
    for name in ("planned anew", "asked again"):
        covered, stored = (statistics.median(times[name, way]) for way in ("covered", "stored"))
        print(f"{name}: covered {covered:.2f} ms, stored {stored:.2f} ms, ratio {covered / stored:.2f}")


def main(releases=40, part=None):
    for run in (accuracy, viewers):
        if part in (None, run.__name__):
            with tempfile.TemporaryDirectory() as folder:
                config, census = write_census(Path(folder))
                config.write_text(config.read_text().replace("epsilon = 8.0", "epsilon = 1000.0"))
                for ledger in config.parent.glob("ledger.db*"):  # it pins the lower cap
                    ledger.unlink()
                with serving(config) as gateway:
                    run(gateway, census, int(releases))


if __name__ == "__main__":
    main(*sys.argv[1:])
