"""Comparing answers whose noise is negligible with a plain engine's."""

import math
from datetime import date, datetime
from decimal import Decimal


def plain(value):
    if isinstance(value, datetime):
        return value.replace(tzinfo=None)
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    return float(value) if isinstance(value, Decimal) else value


def close(ours, theirs, margin=None):
    """Within four margins, or as near as rounding to a grid leaves it."""
    ours, theirs = plain(ours), plain(theirs)
    if not (isinstance(ours, float) or isinstance(theirs, float)) or None in (ours, theirs):
        return ours == theirs
    slack = 4 * margin if margin and math.isfinite(margin) else 0
    return math.isclose(ours, theirs, rel_tol=2e-3, abs_tol=max(slack, 1e-3))


def margins_of(result):
    return result.margins or [(None,) * len(result.columns)] * len(result.rows)


def unmatched(result, expected):
    """The gateway's rows that the plain engine lacks, and the other way round."""
    waiting, extra = list(expected), []
    for row, margin in zip(result.rows, margins_of(result), strict=True):
        for place, other in enumerate(waiting):
            if all(map(close, row, other, margin)):
                del waiting[place]
                break
        else:
            extra.append(tuple(row))
    return extra, waiting


def assert_same(result, expected):
    assert unmatched(result, expected) == ([], [])
