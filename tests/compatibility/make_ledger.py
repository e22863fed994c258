"""Makes the fixture for the present ledger format: a policy, made-up data, a ledger and its answers.

    python -m tests.compatibility.make_ledger

It replaces that format's folder. Once a format is released, its folder must never change.
"""

import json
import random
import shutil
import tempfile
from pathlib import Path

from accountant.ledger.base import MIGRATIONS
from accountant.verify import verify
from gateway.users import add_user
from tests.support.gateway import Analyst, serving

PASSWORD = "correct-horse"
POLICY = """ledger = "ledger.sqlite"

[budget]
epsilon = 100.0
delta = 1e-5

[analyst]
epsilon = 10.0
delta = 1e-6
queries = 30

[tables.people]
file = "people.csv"
unit = "id"
max_rows = 1

[tables.people.columns]
id = { type = "integer" }
region = { values = ["north", "south", "east"] }
age = { min = 20, max = 59 }
hours = { min = 0, max = 80 }
town = {}
income = { type = "integer" }

[tables.people.pmw]
columns = ["region", "age"]
share = 0.5
"""
BY_REGION = "SELECT region, count(*) FROM people GROUP BY 1 ORDER BY 1"
QUERIES = [  # who asks, what, and with which settings
    ("alice", BY_REGION, {}),
    ("bob", BY_REGION, {}),  # shares her draw
    ("alice", "SELECT avg(hours), margin(avg(hours)) FROM people WHERE age > 30", {}),
    ("alice", "SELECT town, count(*) FROM people GROUP BY 1 ORDER BY 1", {}),  # private keys
    ("alice", "SELECT sum(income) FROM people", {"epsilon": "4"}),  # a limit found privately
    ("alice", "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY age) FROM people", {}),
    ("alice", "SELECT mode() WITHIN GROUP (ORDER BY region) FROM people", {}),
    ("alice", "SELECT fit_linear(hours, age) FROM people", {}),
    ("alice", "SELECT count(*) FROM people WHERE hours > 40", {"mechanism": "laplace"}),
    ("bob", "SELECT count(*) FROM people WHERE age < 35 AND region = 'north'", {"mechanism": "pmw"}),
]


def people():
    draw = random.Random(1)
    yield "id,region,age,hours,town,income\n"
    for id in range(1000):
        region, town = draw.choice(["north", "north", "south", "east"]), draw.choice(["Alba", "Brig"])
        yield f"{id},{region},{draw.randint(20, 59)},{draw.randint(10, 60)},{town},{draw.randint(500, 900)}\n"


def record(config):
    with serving(config) as gateway:
        service, answers = gateway.service, []
        add_user(service.accountant, service.policy, "alice", PASSWORD)
        add_user(service.accountant, service.policy, "bob", PASSWORD, team="lab", tables=["people"])
        for name, sql, settings in QUERIES:
            rows = Analyst(service, name).rows(sql, **settings)
            if not rows or None in rows[0]:
                raise SystemExit(f"no answer worth keeping for: {sql}")
            answers.append({"analyst": name, "sql": sql, "settings": settings, "rows": rows})
        service.accountant.flush()
        return {
            "head": verify(service.accountant.book).head.hash,
            "password": PASSWORD,
            "spent": {
                name: str(service.accountant.standing(name).balance.spent) for name in ("alice", "bob")
            },
            "answers": answers,
        }


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "people.csv").write_text("".join(people()))
        (folder / "gateway.toml").write_text(POLICY)
        (folder / "recorded.json").write_text(json.dumps(record(folder / "gateway.toml"), indent=1) + "\n")
        shutil.copytree(folder, Path(__file__).with_name(f"format{len(MIGRATIONS)}"), dirs_exist_ok=True)


if __name__ == "__main__":
    main()
