"""Random text from a small grammar, and random damage to text, for property tests."""

import os
import re

from hypothesis import given, seed, settings
from hypothesis import strategies as st

_SYMBOL = re.compile(r"<([a-z_]+)>")
_TOKEN = re.compile(r"'[^']*'|\w+|\S")


def fuzzed(examples):
    """Runs a test with seeded generators as `random`. FUZZ_FACTOR and FUZZ_SEED are as in `tests.fuzz`."""
    count = examples * int(os.environ.get("FUZZ_FACTOR", 1))

    def decorate(test):
        test = settings(max_examples=count)(given(random=st.randoms(use_true_random=True))(test))
        return seed(os.environ["FUZZ_SEED"])(test) if "FUZZ_SEED" in os.environ else test

    return decorate


class Grammar:
    """Each rule is alternatives, split at ` ; ` or a line's end, in which `<name>` stands for a rule.

    A rule's first alternative must not lead back to it: that one is taken once the depth is used up.
    """

    def __init__(self, **rules):
        self._rules = {name: re.split(r" ; |\s*\n\s*", text.strip()) for name, text in rules.items()}

    def expand(self, text, random, depth=6):
        def replace(symbol):
            choices = self._rules[symbol[1]]
            ends = [choice for choice in choices if not _SYMBOL.search(choice)] or choices[:1]
            return self.expand(random.choice(choices if depth > 0 else ends), random, depth - 1)

        return _SYMBOL.sub(replace, text)


def damaged(sql, random, spare):
    """With one or two of its tokens dropped, repeated, or replaced by its own or by spare ones."""
    spans = [token.span() for token in _TOKEN.finditer(sql)]
    words = [sql[start:end] for start, end in spans]
    for start, end in sorted(random.sample(spans, min(len(spans), random.randint(1, 2))), reverse=True):
        own, other = sql[start:end], random.choice(random.choice([words, spare.split()]))
        sql = sql[:start] + random.choice(["", other, other, f"{own} {other}"]) + sql[end:]
    return sql
