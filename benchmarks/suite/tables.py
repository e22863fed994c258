"""Figures as Markdown."""

import math


def figure(value):
    """Three significant digits.

    >>> [figure(value) for value in (0.012345, 1.5, 12345, 0)]
    ['0.0123', '1.50', '12,300', '0']
    """
    if not value or not math.isfinite(value):
        return f"{value:g}"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{max(0, 2 - math.floor(math.log10(abs(rounded))))}f}"


def table(header, rows):
    lines = [f"| {' | '.join(map(str, cells))} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
