"""A real service on a policy, asked in the same process."""

import re
import shutil
from contextlib import contextmanager
from fractions import Fraction
from itertools import count
from pathlib import Path

from gateway.caller import Caller
from gateway.ledger import open_accountant
from gateway.policy import load_policy
from gateway.service import Service
from gateway.users import analyst_budget

EXAMPLES = Path(__file__).parents[2] / "examples"
CLINIC = Path(__file__).parents[1] / "data" / "clinic"
HUGE = "[budget]\nepsilon = 1e9\ndelta = 1e-5\n"


@contextmanager
def serving(config):
    policy = load_policy(config)
    open_accountant(policy, create=True).close()
    with Service(policy, lasting=True) as service:
        yield Gateway(service)


def with_timing(policy, timing):
    """A policy's text under that setting, or under none: most tests read no clock, and need not wait."""
    bare = re.sub(r"(?m)^\[server\].*\ntiming = .*\n", "", policy)
    return f'{bare}\n[server]\ntiming = "{timing}"\n' if timing else bare


def copied(source, folder, rule="gaussian", timing=None):
    """The policy of a copy of an example, with a cap so high that it never binds."""
    shutil.copytree(source, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("ledger*", "data"))
    config = Path(folder) / "gateway.toml"
    cap = f'{HUGE}composition = "{rule}"\n\n'
    config.write_text(with_timing(re.sub(r"(?ms)^\[budget\].*?(?=^\[)", cap, config.read_text()), timing))
    return config


class Gateway:
    def __init__(self, service):
        self.service = service
        self._numbers = count()

    def analyst(self, epsilon=1, delta="1e-6", queries=100, **options):
        name = f"analyst{next(self._numbers)}"
        budget = analyst_budget(self.service.policy, Fraction(str(epsilon)), Fraction(delta), queries)
        self.service.accountant.admin.add_analyst(name, budget, **options)
        return Analyst(self.service, name)

    def exact(self, queries=1000):
        """An analyst whose noise is negligible."""
        return self.analyst(10**9, queries=queries)


class Analyst:
    def __init__(self, service, name):
        self.service, self.name = service, name
        self.zone = None  # of its session, if that is not the policy's

    def ask(self, sql, *parameters, **settings):
        chosen = self.service.policy.analyst.settings
        for name, value in settings.items():
            chosen = chosen.with_value(name, str(value))
        caller = Caller(self.name, chosen, variables={"timezone": self.zone} if self.zone else {})
        return self.service.execute(self.service.prepare(sql, caller), parameters, caller)

    def rows(self, sql, *parameters, **settings):
        return [tuple(row) for row in self.ask(sql, *parameters, **settings).rows]

    def value(self, sql, *parameters, **settings):
        ((value,),) = self.rows(sql, *parameters, **settings)
        return value

    def explain(self, sql, **settings):
        return "\n".join(line for (line,) in self.rows(f"EXPLAIN {sql}", **settings))

    @property
    def spent(self):
        return self.service.accountant.standing(self.name).share_spent
