"""A month of nightly loads and morning refreshes, with the true and the private series drawn side by side.

python -m examples.shop [shop.png] [--days N] [--people N] [--keep FOLDER]
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from datetime import date
from pathlib import Path

import duckdb
from matplotlib.dates import DateFormatter
from matplotlib.figure import Figure

from benchmarks.shop import warehouse
from examples.shop.data import DAY, FIRST, export

GATEWAY = Path(sys.executable).with_name("gateway")
POLICY = Path(__file__).with_name("gateway.toml").read_text()
DASHBOARD = Path(warehouse.__file__).with_name("dashboard.sql").read_text()
CHARTS = dict(re.findall(r"(?s)-- chart (\w+) \d\n(.*?);", DASHBOARD))
SERIES = {
    "dau": "Daily users",
    "wau": "Weekly users",
    "mau": "Monthly users",
    "sessions": "Sessions",
    "revenue_day_30": "Revenue",
}
TITLES = SERIES | {"funnel": "Buyers in the 30-day funnel"}


def gateway(folder, *arguments, stdin=""):
    command = [GATEWAY, *arguments, "--config", folder]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def load(shop, folder, since, day):
    """The nightly job: a new file for each table, and then the seal."""
    export(shop, folder, since, day)
    sealed = re.sub("(?m)^sealed_through = .*", f"sealed_through = {day}", POLICY)
    (folder / "gateway.toml").write_text(sealed)


def on(day, sql):
    return sql.replace("current_date", f"DATE '{day}'")


def refresh(folder, today):
    """Each chart's answer, by its name."""
    script = on(today, ";\n".join(CHARTS.values()))
    lines = gateway(folder, "query", "-", "--as", "dashboard", "--format", "json", stdin=script).splitlines()
    return dict(zip(CHARTS, map(json.loads, lines), strict=True))


def run(shop, folder, days):
    """By chart and day, the true value, the private one and its margin; and how many numbers changed."""
    points, changed = {name: {} for name in TITLES}, 0
    shop.table("products").write_parquet(str(folder / "products.parquet"))
    load(shop, folder, date.min, FIRST - DAY)
    gateway(folder, "user", "add", "dashboard")
    for today in (FIRST + DAY * number for number in range(days)):
        if today > FIRST:
            load(shop, folder, today - DAY, today - DAY)
        answers = refresh(folder, today)
        for name in SERIES:
            truth = dict(shop.sql(on(today, CHARTS[name])).fetchall())
            for (text, value), (_, margin) in zip(
                answers[name]["rows"], answers[name]["margins"], strict=True
            ):
                day = date.fromisoformat(text)
                first_seen = points[name].setdefault(day, (float(truth.get(day, 0)), value, margin))
                changed += first_seen[1] != value
        # The funnel looks past its last day, so the exact one must not see the days to come.
        seen = on(today, CHARTS["funnel"]).replace(
            "JOIN events e", f"JOIN (FROM events WHERE ts < '{today}') e"
        )
        funnel = answers["funnel"]
        points["funnel"][today - DAY] = (
            shop.sql(seen).fetchall()[0][-1],
            funnel["rows"][0][-1],
            funnel["margins"][0][-1],
        )
        spent = list(answers.values())[-1]["budget"]["share_spent"]
        print(f"{today}: {len(answers)} charts refreshed, {spent:.1%} of the budget spent", flush=True)
    return points, changed


def draw(points, path):
    figure = Figure(figsize=(12, 6), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(2, 3).flat, TITLES.items(), strict=True):
        days = sorted(points[name])
        true, private, margins = zip(*(points[name][day] for day in days), strict=True)
        low, high = (
            [value + sign * it for value, it in zip(private, margins, strict=True)] for sign in (-1, 1)
        )
        axes.plot(days, true, color="black", linewidth=1, label="true")
        axes.plot(days, private, linewidth=1.5, label="private")
        axes.fill_between(days, low, high, alpha=0.2, linewidth=0, label="95% margin")
        axes.set(title=title, ylim=(0, 1.05 * max(high + list(true))))
        axes.set_xticks(days[:: 1 + len(days) // 5])
        axes.xaxis.set_major_formatter(DateFormatter("%d %b"))
    figure.axes[0].legend(frameon=False, loc="lower left")
    figure.savefig(path, dpi=80)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("picture", nargs="?", default="shop.png")
    parser.add_argument("--days", type=int, choices=range(1, 55), default=30, metavar="1..54")
    parser.add_argument("--people", type=int, default=warehouse.PEOPLE)
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="a new folder for the policy, data and ledger"
    )
    options = parser.parse_args(arguments)
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch, "served")).mkdir(parents=True)
        warehouse.write(data := Path(scratch, "shop.duckdb"), FIRST + DAY * options.days, options.people)
        with duckdb.connect(data) as shop:
            points, changed = run(shop, folder, options.days)
    print(f"\n{'chart':30}median error  inside the margin")
    for name, title in TITLES.items():
        found = [(abs(value - true), true, margin) for true, value, margin in points[name].values()]
        error = statistics.median(gap / true for gap, true, _ in found if true)
        print(f"{title:30}{error:12.1%}{statistics.fmean(gap <= it for gap, _, it in found):19.0%}")
    draw(points, options.picture)
    print(f"\nNumbers of past days that changed on a refresh: {changed}. Wrote {options.picture}.")


if __name__ == "__main__":
    main()
