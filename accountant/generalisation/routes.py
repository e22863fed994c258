"""Two bounds on the error against the population, for all answers at once, with their proofs.

Route A is the stability bound, and route B the leakage bound. Both are this project's own derivations. They
are checked numerically, and have not been peer reviewed.

Notation. The sample has n units from a population P. A query q gives each unit a value in [0, 1], and q(P) is
its mean over P. Answer j is Yⱼ: the sum of qⱼ over the sample plus σⱼZⱼ, rounded, where Zⱼ is standard
normal. φ and Φ are the normal density and distribution, Q = 1 - Φ, and z is the inverse of Q. Each route
holds for all j at once, except with probability β₁ + β₂. The numbers βⱼ for the noise are fixed before each
answer, and sum to at most β₂.

Route A. Suppose that the transcript passes a Gaussian filter whose caps, μ and δ, were fixed in advance. Then

    |Yⱼ/n - qⱼ(P)| ≤ B + (σⱼ·c(βⱼ) + ½)/n

    c(β) = 2φ(z(β/2))/β
    p = Φ(μ - z(β₁/(1 - δ))) + δ         t = z(p/2)
    J = 2[exp(2μ²)·Q(t - 2μ) - 2·exp(μ²/2)·Q(t - μ) + Q(t)]
    B = (½√(pJ) + 2δ)/β₁, or 1 if p > 0.3

The idea is that someone who has seen the transcript still expects a unit of the sample to look like the
population.

1. Pick one unit X of the sample at random. Let R be the joint law of the transcript and X, and R' that law
   when X is withheld from the gateway. Under R' the two are independent. Apart from an event of probability
   δ, R and R' are μ-GDP close.
2. For each transcript, take the query q whose posterior mean E[q(X) | transcript] is farthest above q(P);
   1 - q covers those below. Let E be the transcripts where that gap is largest, with R(E) = β₁. Closeness
   gives R'(E) ≤ p.
3. Let f = 1_E·(q(X) - q(P)). By independence, f has mean 0 under R', and second moment at most p/4. With
   r = dR/dR', Cauchy-Schwarz gives E_R f = E_R'[(r - 1)f] ≤ ½√p·√E_R'[1_E(r - 1)²].
4. Under μ-GDP, r is dominated in convex order by exp(μZ - μ²/2). For t ≥ 1, which p ≤ 0.3 ensures, that is
   within exp(μ·max(|Z|, t)) - 1 of 1. So on any event of probability p, (r - 1)² integrates to at most what
   the two tails |Z| > t give, which is J. The excepted event adds 2δ.
5. So the mean gap on E is at most B, and outside E no query's gap is larger.
6. Yⱼ is known from the transcript, so it equals its own posterior mean, which up to the rounding is
   n·E[qⱼ(X) | transcript] + σⱼ·E[Zⱼ | transcript]. The mean of |Z| on an event of probability β is at most
   c(β). Hence |E[Zⱼ | transcript]| exceeds c(βⱼ) with probability at most βⱼ. ∎

The same steps cover a choice among D candidates by the exponential mechanism with scale b. Its excess total
loss on the sample passes b·(ln D + s) with probability at most e^-s, so its posterior mean passes b·(1 +
ln(D/βⱼ)) with probability at most βⱼ. The chosen candidate and the population's best each drift by at most B,
which adds 2Bn.

Route B needs no cap. Take numbers β'ⱼ that sum to at most β₁, and start from Λ = 0. For each answer in turn,

    hⱼ = √((Λ + ln(2/β'ⱼ))/(2n))
    |Yⱼ/n - qⱼ(P)| ≤ hⱼ + (σⱼ·z(βⱼ/2) + ½)/n
    then Λ grows by ln(1 + min(1, 2hⱼ)·n/(σⱼ√(2π)))

The idea is that an answer whose value was nearly known can tell little about the sample.

1. Say that query j fails if its mean in the sample is more than hⱼ from qⱼ(P). It is enough to bound the
   chance that j is the first to fail.
2. Before that, each true sum lies in a window of length at most min(1, 2hᵢ)·n, which P and the earlier
   answers fix. Slide the noise's density over the window, and take the maximum at each point. This envelope
   is the density cut at its peak, with a flat piece put in, so its mass is 1 + window·peak. The peak is
   1/(σᵢ√(2π)).
3. Divide each envelope by its mass. That gives a way to make transcripts without the sample, and on samples
   with no earlier failure the true density of a transcript is at most e^Λ times the made-up one.
4. A made-up transcript's query is independent of the sample, so by Hoeffding's inequality it fails with
   probability at most 2·exp(-2nhⱼ²) = β'ⱼ·e^-Λ. The two factors cancel, and leave β'ⱼ.
5. The noise exceeds σⱼ·z(βⱼ/2) with probability βⱼ. ∎

Every other release adds to Λ too. Laplace noise of scale b has the peak 1/(2b). A noisy statistic that is not
a sum gets the same window from McDiarmid's inequality. A choice among D public outcomes adds ln D. Private
GROUP BY keys have no such limit, so they end route B for that budget, as does any release that states no
`Exposure`.

The least or the greatest of D candidates' totals is such a statistic, since replacing one unit moves it by at
most 1. So step 4 holds by McDiarmid's inequality, around its mean over samples. Each total, less its own
mean, is sub-Gaussian with variance n/4, so the largest such gap has a mean of at most √(n·ln(D)/2). The
margin adds that, and then also covers the expected total of the population's best candidate. Route A does not
apply, since the posterior mean of a minimum is not the minimum of posterior means.
"""

from __future__ import annotations

import math
from statistics import NormalDist

from accountant.curves import normal_tail
from accountant.exposure import Exposure

LEAST_MU = 1e-4  # below it, the three terms of J cancel in floats
_NORMAL = NormalDist()
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_ROUNDS = 6  # towards the leakage's fixed point; each one is a valid bound


def upper_quantile(p: float) -> float:
    """The z that a standard normal exceeds with probability p."""
    return -_NORMAL.inv_cdf(p)


def noise_shortfall(beta: float) -> float:
    """The mean of |Z| over its worst β of outcomes. No posterior mean of Z exceeds it more often than β."""
    return 2 * _NORMAL.pdf(upper_quantile(beta / 2)) / beta


def posterior_drift(mu: float, beta: float, delta: float = 0.0) -> float:
    """Route A's B: except with probability β, no query's posterior mean is farther from the population's.

    The transcript must pass a Gaussian filter whose caps, μ and δ, were fixed in advance.
    """
    if beta + delta > 0.3:
        return 1.0
    mu = max(mu, LEAST_MU)
    p = normal_tail(upper_quantile(beta / (1 - delta)) - mu) + delta
    if p > 0.3:
        return 1.0
    t = upper_quantile(p / 2)
    tails = [normal_tail(t - times * mu) for times in range(3)]
    j = 2 * (math.exp(2 * mu**2) * tails[2] - 2 * math.exp(mu**2 / 2) * tails[1] + tails[0])
    return min(1.0, (math.sqrt(p * j) / 2 + 2 * delta) / beta)


def stability_width(n: int, k: int, sigma: float, beta: float) -> float:
    """Route A for k counts, with n and k known."""
    noise = (sigma * noise_shortfall(beta / (2 * k)) + 0.5) / n
    return noise + posterior_drift(math.sqrt(k) / sigma, beta / 2)


def sampling_error(leakage: float, n: float, beta: float) -> float:
    """Route B's h: Hoeffding's bound, for a query chosen after `leakage` nats."""
    return math.sqrt((leakage + math.log(2 / beta)) / (2 * n))


def leakage_width(n: int, k: int, sigma: float, beta: float) -> float:
    """Route B for k counts, with n and k known."""
    leakage = 0.0
    for _ in range(k - 1):
        window = min(1, 2 * sampling_error(leakage, n, beta / (2 * k))) * n
        leakage += math.log1p(window / (sigma * _ROOT_TWO_PI))
    return sampling_error(leakage, n, beta / (2 * k)) + (sigma * upper_quantile(beta / (4 * k)) + 0.5) / n


def leakage_bound(exposure: Exposure, n: float, beta: float) -> float:
    """At least route B's Λ before the last cell, from sums alone. `beta` is that cell's share.

    No cell's window is wider than the last one's, and the logarithm is concave, so Λ ≤ F(Λ) for a rising F
    that needs only the number of cells and the sum of their peaks. Iterating F from above stays above Λ.
    """
    if exposure.unbounded:
        return math.inf
    earlier = exposure.cells - 1
    if earlier <= 0:
        return exposure.nats
    leakage = math.inf
    for _ in range(_ROUNDS):
        window = min(1, 2 * sampling_error(leakage, n, beta)) * n
        leakage = exposure.nats + earlier * math.log1p(window * exposure.peaks / earlier)
    return leakage


def splitting_width(n: int, k: int, beta: float) -> float:
    """For comparison: the width of exact answers that each use their own n/k units."""
    return math.sqrt(k * math.log(2 * k / beta) / (2 * n))
