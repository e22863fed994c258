"""The benchmarks, for Linux. Tables go to standard output as Markdown, and progress to standard error."""

import argparse
import os
import platform
import subprocess
import sys
import time
import traceback
from pathlib import Path

import duckdb

from benchmarks.suite import errors, fits, overhead, rivals, speed, tpch
from benchmarks.suite.bench import ROOT, Bench, say
from benchmarks.suite.cases import CASES

TIMINGS = {
    "speed": speed.against_peers,
    "decimals": tpch.declared_bounds,
    "overhead": overhead.over_the_wire,
    "small": overhead.sixteen_groups,
    "large": overhead.top_ten,
    "stored": overhead.among_many,
    "noise": overhead.noise,
    "startup": overhead.start_up,
    "tpch": tpch.answered_queries,
    "fit": fits.million_rows,
    "growth": speed.growth,
}
ACCURACY = {
    "whole": errors.whole_budget,
    "spread": errors.spread_budget,
    "plot": errors.against_epsilon,
    "logistic": fits.census_loss,
}
PARTS = TIMINGS | ACCURACY
_MODULES = {path.stem: path.read_text() for path in Path(__file__).parent.glob("[a-z]*.py")}
SCRIPTS = sorted(["shop", *(name for name, text in _MODULES.items() if '"__main__"' in text)])
GROUPS = {"timings": list(TIMINGS), "accuracy": list(ACCURACY), "scripts": SCRIPTS}


def prepare(bench):
    """Make all that is cached, so that no timed run waits for it."""
    bench.case_files()
    bench.tpch_database()
    bench.case_database(bench.scale)
    bench.case_database(10 * bench.scale)
    overhead.long_ledger(bench)
    for name in rivals.REQUIREMENTS if bench.peers else ():
        rivals.command(bench, name)


def run(name, bench):
    """Whether it ran to its end."""
    if name in SCRIPTS:
        print(f"## benchmarks.{name}\n\n```", flush=True)
        status = subprocess.call([sys.executable, "-m", f"benchmarks.{name}"], cwd=ROOT)
        print("```\n", flush=True)
        return status == 0
    try:
        if name == "prepare":
            prepare(bench)
        else:
            print(f"## {PARTS[name].__doc__}\n\n{PARTS[name](bench)}\n", flush=True)
    except Exception:  # the other parts are still worth having
        traceback.print_exc()
        return False
    return True


def parse(arguments):
    listed = [f"  {name:<10}{part.__doc__}" for name, part in (PARTS | {"prepare": prepare}).items()]
    listed += [f"  {name:<10}= {' '.join(members)}" for name, members in GROUPS.items()]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(["parts:", *listed]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", help="all of them by default; with --quick, all but the scripts")
    parser.add_argument("--quick", action="store_true", help="tiny data and two runs, to see that it works")
    parser.add_argument("--no-peers", action="store_true", help="neither install nor run other systems")
    parser.add_argument("--case", action="append", choices=CASES, help="only this case; may be repeated")
    parser.add_argument(
        "--cache", type=Path, default=ROOT / "benchmarks" / ".cache", help="for data, peers and their answers"
    )
    options = parser.parse_intermixed_args(arguments)
    if unknown := set(options.parts) - {*PARTS, *SCRIPTS, *GROUPS, "prepare"}:
        parser.error(f"no part is named {', '.join(sorted(unknown))}; --help lists them")
    asked = options.parts or [*PARTS, *([] if options.quick else SCRIPTS)]
    bench = Bench(options.cache.resolve(), options.quick, not options.no_peers, tuple(options.case or CASES))
    return [name for part in asked for name in GROUPS.get(part, [part])], bench


def machine():
    described = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0].strip("\t :")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {described or platform.machine()}, {memory:.0f} GiB, "
        f"Python {platform.python_version()}, DuckDB {duckdb.__version__}."
    )


def main(arguments=None):
    names, bench = parse(arguments)
    peers = (
        f" Peers: {', '.join(wanted[0] for wanted in rivals.REQUIREMENTS.values())}." if bench.peers else ""
    )
    print(f"{machine()}{peers}\n", flush=True)
    failed = []
    for name in names:
        start, load = time.perf_counter(), os.getloadavg()[0]
        if not run(name, bench):
            failed.append(name)
        say(f"{name} took {time.perf_counter() - start:.0f} s; the load before it was {load:.1f}")
    if failed:
        say(f"failed: {', '.join(failed)}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
