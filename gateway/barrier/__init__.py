"""The trusted code: it charges, bounds each unit's contribution, reads, adds noise and stores.

The rest of the gateway may import only the names below. Of these, `Gate` and `Epochs` alone lead to private
data. The others are public descriptions of what to measure, and arithmetic on them.

What each file must ensure:

- gate, meter: A measurement reads only after its cost is subtracted from a durable charge. Only stored
  answers come out, and a shared draw only to a budget that has paid for it. No other code charges or settles.
- epochs: The same holds for the mechanisms that keep a state. An epoch gives at most one "above".
- measurement, sums, ranks, residuals, choices, selection, sparse: Whatever its fields hold, a measurement is
  as private as the cost that it states.
- noise, sampler: The noise has the scale that its cost pays for, and exactly the stated law.
- units: A unit's rows are a function of that unit's source rows and of public data.
- order_independence, values: Those rows do not depend on the order in which the engine meets them.
- days: Of a growing table, a charge reads only its own sealed days, and every period that holds one pays.
- balances: Over all the releases under one month's charge, one unit moves the totals by at most its limit.
- cells: A row goes to at most one public cell.
- bounding, totals, sizes, vectors, partitions: One unit moves a vector of integers by at most its limit.
- reader, snapshot: No limit of the engine is met on some data only, and a shortcut gives the same integers.
- stored, padding: An answer's stamp does not depend on the data. A scan's time can be rounded up.
- timing/clock, meter, delay, load: Under private timing, a run shows only through one time and whether it
  is out of memory. The two are as private as their charge, if one unit adds no more than the bound.
- timing/decorrelation, arrangement, gauges: The tree that runs has the rows of the one that was built, apart
  from a cut of each unit's own rows, or else the run is out of memory.
- timing/fan_out, work, weights, widths, state, trees: They give that bound, which is a model of the engine
  and no proof.

If a strategy asks for more than was charged, or fails after a draw, the statement fails and the charge is
spent. A free retry would let an analyst average away the noise that decided the failure.
"""

from gateway.barrier.balances import ID_KINDS, Account, BalancedSums
from gateway.barrier.bounding import CAP, MAX_LIMIT, Amount, Grid, Term
from gateway.barrier.cells import MAX_CELLS, Axis, Cells
from gateway.barrier.choices import ExponentialChoice
from gateway.barrier.days import Days, Span, doubled, needs_dated_row, timed_tables
from gateway.barrier.epochs import ANSWER_SECONDS, Epochs, EpochState
from gateway.barrier.gate import Barrier, Gate, Strategy
from gateway.barrier.measurement import Measurement
from gateway.barrier.noise import NOISES, GaussianNoise, LaplaceNoise, Noise, Norm
from gateway.barrier.partitions import Ballot
from gateway.barrier.ranks import RankProbe, Ranks
from gateway.barrier.residuals import Residuals
from gateway.barrier.sampler import MAX_SCALE
from gateway.barrier.selection import CountSelection, KeyCounts, PartitionSelection, Selected, threshold
from gateway.barrier.sizes import BINS, BINS_PER_DOUBLING
from gateway.barrier.sparse import PERSON, Epoch, noise_for
from gateway.barrier.stored import HEAD_BYTES, LOST, Floats, load_of, pack, tag_of, time_of, unpack
from gateway.barrier.sums import BoundedSum, DistinctCount, SizeHistogram, VectorSum
from gateway.barrier.timing.delay import STRENGTH_KEPT, part_kept
from gateway.barrier.timing.fan_out import DEFAULT_ROWS
from gateway.barrier.timing.meter import all_days
from gateway.barrier.timing.runs import Runs
from gateway.barrier.timing.trees import Bound
from gateway.barrier.timing.weights import TEXT_BYTES
from gateway.barrier.totals import BestTotals, Bins, Marginal, Subtotals, Totals, marginal
from gateway.barrier.values import canonical, clamp, sort_order
from gateway.barrier.vectors import Formula
