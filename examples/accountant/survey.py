"""Your own mechanism on the accountant's ledger: randomised response over a made-up survey.

    python survey.py LEDGER_FILE

The budget pays for three of the four questions. Run it again: the same answers come back, for nothing.
"""

import secrets
import sys
from fractions import Fraction

from accountant import Accountant, Budget, BudgetExhausted, Pure, Request

PEOPLE = 10_000
SURVEY = {
    question: [person % 100 < percent for person in range(PEOPLE)]
    for question, percent in {"cycles": 31, "smokes": 12, "rents": 44, "sings": 7}.items()
}

# Each person's answer is kept with probability 2/3, so it changes any outcome's odds by at most 2.
# The number of people is public here: neighbouring surveys differ in one person's answer.
EPSILON = Fraction("0.6932")  # ln 2, rounded up


def randomised_share(answers: list[bool]) -> float:
    said_yes = sum(answer == (secrets.randbelow(3) < 2) for answer in answers)
    return 3 * said_yes / len(answers) - 1


def ask(accountant: Accountant, analyst: str, question: str) -> str:
    key = f"{question} at {EPSILON}"  # names the release: the question and its noise
    request = Request(f"share of people: {question}", mechanism="randomised response")
    receipt = accountant.charge(analyst, {key: [Pure(EPSILON)]}, request)  # before the data is read
    drawn = f"{randomised_share(SURVEY[question]):.0%}".encode()
    answer = accountant.settle(receipt, {key: drawn})[key]  # the first draw ever made for this key
    accountant.record(analyst, request, "answered" if receipt.share else "replayed", receipt=receipt)
    return f"about {answer.decode()} (paid {float(receipt.share):.0%} of the budget)"


def main(ledger: str) -> None:
    budget = Budget(Fraction("2.1"), Fraction(0), rule="basic")
    with Accountant.create(ledger, cap=budget) as accountant:
        if accountant.created:
            accountant.admin.add_analyst("analyst", budget)
        for question in SURVEY:
            try:
                print(f"{question}: {ask(accountant, 'analyst', question)}")
            except BudgetExhausted as denial:
                print(f"{question}: {denial}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
