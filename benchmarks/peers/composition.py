"""What each of several queries may spend, for the peers that leave the division to their user."""

import math


def _largest(allowed, high):
    low = 0.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if allowed(middle) else (low, middle)
    return low


def epsilon_each(epsilon, slack, draws):
    """By the better of basic composition and the bound of Kairouz, Oh and Viswanath (2015).

    >>> round(epsilon_each(1, 1e-6, 1), 6), round(epsilon_each(1, 1e-6, 100), 4)
    (1.0, 0.0198)
    """

    def total(each):
        logarithm = min(math.log(1 / slack), math.log(math.e + each * math.sqrt(draws) / slack))
        return draws * each * math.tanh(each / 2) + each * math.sqrt(2 * draws * logarithm)

    return max(epsilon / draws, _largest(lambda each: total(each) <= epsilon, epsilon))


def rho_within(epsilon, delta):
    """The most zero-concentrated privacy loss, by the conversion of Canonne, Kamath and Steinke (2020).

    >>> round(rho_within(1, 1e-6), 5)
    0.02436
    """
    orders = (1 + 1.01**power for power in range(-400, 1000))
    return max((epsilon - math.log1p(-1 / a) + math.log(delta * a) / (a - 1)) / a for a in orders)
