"""`gateway plan`."""

import math
import re
import tomllib

import pytest


def test_the_printed_budget_gives_the_printed_noise(newcomer):
    printed = newcomer.ok("plan", "--rows", "1000000", "--queries", "1000").out
    assert "1,000 queries on 1,000,000 rows, each within ±0.0368" in printed
    assert "0.0728" in printed and "0.112" in printed
    analyst = tomllib.loads(re.search(r"\[analyst]\n.*?\n\n", printed, re.DOTALL)[0])["analyst"]
    newcomer.ok("user", "add", "alice", *(f"--{name}={value}" for name, value in analyst.items()))
    with newcomer.accountant() as accountant:
        budget = accountant.standing("alice").budget
    assert f"deviation {math.sqrt(budget.queries / budget.capacity):,.0f}." in printed


def test_any_two_give_the_third(newcomer):
    rows = newcomer.json("plan", "--queries", "40", "--width", "0.1")["rows"]
    assert newcomer.json("plan", "--rows", rows, "--width", "0.1")["queries"] == 40
    assert 0.099 < newcomer.json("plan", "--rows", rows, "--queries", "40")["width"] <= 0.1


def test_an_impossible_request_is_told_what_is_possible(newcomer):
    message = newcomer.fails(2, "plan", "--rows", "1000", "--width", "0.01")
    rows = re.search(r"1 query on ([\d,]+) rows, each within ±0.01\n", message)[1].replace(",", "")
    assert newcomer.json("plan", "--rows", rows, "--width", "0.01")["queries"] == 1
    assert "1,000 queries on 27," in newcomer.fails(2, "plan", "--rows", "100", "--queries", "1000")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--rows 5", "give two of"),
        ("--rows 5 --queries 5 --width 0.1", "give two of"),
        ("--rows 0 --queries 5", "--rows cannot be 0"),
        ("--rows 5 --queries -1", "--queries cannot be -1"),
        ("--rows 5 --width 4", "0.04 is ±4 points"),
        ("--rows 5 --width nan", "--width cannot be nan"),
        ("--rows 5 --queries 5 --confidence 95", "--confidence cannot be 95"),
        ("--rows 5 --queries 5 --max-epsilon inf", "--max-epsilon cannot be inf"),
    ],
)
def test_a_wrong_request_names_the_option(newcomer, arguments, message):
    assert message in newcomer.fails(2, "plan", *arguments.split())
