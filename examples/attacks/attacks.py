"""Three textbook attacks on one secret bit of each person, in a table that this script makes up."""

import random
import tempfile
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np

from gateway.caller import Caller
from gateway.errors import Denied
from gateway.ledger import open_accountant
from gateway.policy import load_policy
from gateway.service import Service
from gateway.users import analyst_budget

PEOPLE = 100
QUERIES = 250  # that the averaging and the reconstruction send
NAIVE_NOISE = 1.5
POLICY = f"""
[budget]
epsilon = 2.0
delta = 1e-5

[analyst]
epsilon = 1.0
delta = 1e-6
queries = 200

[tables.staff]
file = "staff.csv"
one_row_per_unit = true
columns.badge = {{ min = 0, max = {PEOPLE - 1} }}
columns.hired = {{ type = "integer" }}
columns.ill = {{ min = 0, max = 1 }}
"""


# An attack knows everyone's badge, and estimates each one's `ill`. `ask` gives no rows when it is denied.


def differencing(ask):
    """The total of everyone, less the total of everyone else."""
    ((everyone,),) = ask("SELECT sum(ill) FROM staff")
    others = [ask(f"SELECT sum(ill) FROM staff WHERE badge <> {badge}") for badge in range(PEOPLE)]
    return [everyone - rows[0][0] for rows in others]


def averaging(ask):
    """One question, worded anew each time so that no stored answer serves, until its noise averages out."""
    answers = [[] for _ in range(PEOPLE)]
    for year in range(QUERIES):
        for badge, ill in ask(f"SELECT badge, sum(ill) FROM staff WHERE hired > {year} GROUP BY badge"):
            if badge is not None:
                answers[badge].append(ill)
    return [np.mean(seen) for seen in answers]


def reconstruction(ask):
    """Totals over random halves of the staff, solved by least squares (Dinur and Nissim 2003)."""
    halves, totals = [], []
    for half in np.random.default_rng(0).random((QUERIES, PEOPLE)) < 0.5:
        badges = ", ".join(map(str, np.flatnonzero(half)))
        for (total,) in ask(f"SELECT sum(ill) FROM staff WHERE badge IN ({badges})"):
            halves.append(half)
            totals.append(total)
    return np.linalg.lstsq(np.array(halves, float), np.array(totals, float))[0]


ATTACKS = (differencing, averaging, reconstruction)


@contextmanager
def databases(ill):
    """For each kind of database, a function that gives a new analyst's `ask`."""
    with tempfile.TemporaryDirectory() as name, duckdb.connect() as engine:
        folder = Path(name)
        lines = (f"{badge},{2000 + badge % 25},{bit}\n" for badge, bit in enumerate(ill))
        (folder / "staff.csv").write_text("badge,hired,ill\n" + "".join(lines))
        (folder / "gateway.toml").write_text(POLICY)
        engine.read_csv(str(folder / "staff.csv")).create("staff")
        policy = load_policy(folder)
        open_accountant(policy, create=True).close()

        def plain(sql):
            return engine.execute(sql).fetchall()

        def noisy(sql):
            return [(*keys, total + random.gauss(0, NAIVE_NOISE)) for *keys, total in plain(sql)]

        with Service(policy) as service:
            yield {
                "DuckDB": lambda _: plain,
                "DuckDB with noise": lambda _: noisy,
                "gateway": lambda analyst: through_gateway(service, analyst),
            }


def through_gateway(service, analyst):
    service.accountant.admin.add_analyst(analyst, analyst_budget(service.policy))

    def ask(sql):
        caller = Caller(analyst)
        try:
            return service.execute(service.prepare(sql, caller), (), caller).rows
        except Denied:
            return []

    return ask


def shares_guessed():
    """For each attack and each database, the share of the secrets that were guessed right."""
    ill = np.random.default_rng(1).permutation(PEOPLE) % 2
    with databases(ill) as analysts:
        return {
            attack.__name__: {
                database: float(np.mean((np.array(attack(analyst(attack.__name__))) > 0.5) == ill))
                for database, analyst in analysts.items()
            }
            for attack in ATTACKS
        }


def main():
    found = shares_guessed()
    print(f"Secrets guessed right, of {PEOPLE}. A coin gets 50%, give or take 10.\n")
    print(" " * 16 + "".join(f"{database:>20}" for database in found["averaging"]))
    for attack, shares in found.items():
        print(f"{attack:<16}" + "".join(f"{share:>20.0%}" for share in shares.values()))


if __name__ == "__main__":
    main()
