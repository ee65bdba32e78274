"""Columns that are parts of one whole: one-hot indicators, and shares that sum to 100 or to 1.

Such columns depend on each other by construction. The graphs need edges between them, or else
that dependence would be routed through other variables, but those edges are no findings.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mcmcdag.data.audit import listed
from mcmcdag.data.column import Column

_TOTALS = (1, 100)
_FEWEST_ROWS = 12
_SAMPLE_ROWS = 2000
_MOST_INVERTED = 300
# Two indicators that are each other's opposite could be a finding, in fewer rows than this.
_ROWS_FOR_A_PAIR = 100
_STEM_END = re.compile(r"[\W_]|(?<=[a-z]{2})(?=[A-Z0-9])")


class ColumnSet(NamedTuple):
    """The names of the columns, and what makes them a set."""

    names: tuple[str, ...]
    description: str

    @property
    def note(self) -> str:
        """The audit's account of the set."""
        return (
            f"{listed(self.names, 12)} {self.description}. Links inside this set follow from "
            "that, and are not shown as findings. A link to one member may concern the whole set."
        )


def find_column_sets(columns: list[Column]) -> list[ColumnSet]:
    """Return the sets among `columns`. None shares a column with another."""
    parts = [column for column in columns if _could_be_a_part(column)]
    if len(parts) < 2 or len(parts[0].values) < _FEWEST_ROWS:
        return []
    rows = len(parts[0].values)
    picked = np.arange(0, rows, math.ceil(rows / _SAMPLE_ROWS))
    sample = np.column_stack([part.numbers(picked) for part in parts])
    named = dict.fromkeys(_with_one_stem([part.name for part in parts]))
    proposals = [*named, *_by_precision(sample), *_adjacent(sample[:: len(sample) // 100 + 1])]

    found: dict[tuple[int, ...], ColumnSet] = {}
    taken: set[int] = set()
    for members in dict.fromkeys(proposals):
        if len(members) < 2 or not taken.isdisjoint(members):
            continue
        # Most proposals fail on a few rows, which spares reading them all.
        if not _may_sum_to_a_total(sample[:200, members]):
            continue
        values = np.column_stack([parts[at].numbers() for at in members])
        values = values[~np.isnan(values).any(axis=1)]
        if len(values) < _FEWEST_ROWS:
            continue
        if np.isin(values, (0, 1)).all():
            description = _as_indicators(values, members, members in named, len(parts))
        else:
            description = _as_shares(values)
        if description:
            found[members] = ColumnSet(tuple(parts[at].name for at in members), description)
            taken.update(members)
    return [found[members] for members in sorted(found)]


def _could_be_a_part(column: Column) -> bool:
    if column.kind.has_levels:
        numbers = column.level_numbers
        return numbers is not None and numbers.min() >= 0 and numbers.max() <= 100
    return bool(np.nanmin(column.values) >= 0 and np.nanmax(column.values) <= 100)


def _with_one_stem(names: list[str]) -> Iterator[tuple[int, ...]]:
    """Yield the groups whose names start alike, as region_north and region_south do."""
    groups: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        for stem in {name[: end.start()] for end in _STEM_END.finditer(name, 1)}:
            groups.setdefault(stem, []).append(at)
    for stem in sorted(groups, key=lambda stem: (len(stem), stem)):
        yield tuple(groups[stem])


def _by_precision(sample: np.ndarray) -> Iterator[tuple[int, ...]]:
    """Yield the groups in which each column is a constant minus the others, wherever they stand.

    A row of the precision matrix, over its diagonal, is minus that column's regression on the rest.
    """
    sample = sample[~np.isnan(sample).any(axis=1)]
    rows, count = sample.shape
    if count > _MOST_INVERTED or rows < count + 5:
        return
    covariance = np.cov(sample, rowvar=False)
    precision = np.linalg.inv(covariance + np.diag(1e-8 * covariance.diagonal() + 1e-12))
    for at, row in enumerate(precision):
        yield tuple(np.flatnonzero(np.abs(row / row[at] - 1) < 0.4).tolist())


def _adjacent(sample: np.ndarray) -> Iterator[tuple[int, ...]]:
    """Yield the runs of neighbours whose sum is nearest a total, even in a very wide table."""
    complete = ~np.isnan(sample).any(axis=1)
    sample = sample[complete] if complete.sum() >= 5 else np.nan_to_num(sample)
    sums = np.cumsum(np.pad(sample, ((0, 0), (1, 0))), axis=1)
    means = sums.mean(axis=0)
    for total in _TOTALS:
        for start, end in enumerate(np.searchsorted(means, means + total * (1 + 1e-9), "right")):
            ends = np.arange(max(end - 1, start + 2), min(end + 1, len(means)))
            errors = np.median(np.abs(sums[:, ends] - sums[:, [start]] - total), axis=0)
            if len(ends) and errors.min() <= total / 50:
                yield tuple(range(start, ends[errors.argmin()]))


def _may_sum_to_a_total(values: np.ndarray) -> bool:
    sums = values.sum(axis=1)
    sums = sums[~np.isnan(sums)]
    if not len(sums) or sums.max() <= 1:
        return True
    return any(np.median(np.abs(sums - total)) <= total / 20 for total in _TOTALS)


def _as_indicators(
    values: np.ndarray, members: tuple[int, ...], one_stem: bool, choices: int
) -> str | None:
    """Describe 0/1 columns of which at most one is 1, if chance cannot explain that.

    Rows with none are the level that was left out. Exclusion is then a possible finding, unless
    the names say that the columns came from one variable.
    """
    sums, counts = values.sum(axis=1), values.sum(axis=0)
    complete = bool(sums.min() == 1)
    if sums.max() > 1 or not (complete or one_stem):
        return None
    if len(members) == 2 and not one_stem and len(values) < _ROWS_FOR_A_PAIR:
        return None
    # Independent columns would share this many rows, and none with a chance of about exp(-that).
    overlaps = (counts.sum() ** 2 - counts @ counts) / (2 * len(values))
    together = one_stem or members[-1] - members[0] < len(members)
    searched = (
        0 if one_stem else math.log(choices if together else math.comb(choices, len(members)))
    )
    if (overlaps + len(values) / 2 if complete else overlaps) < 6 + searched:
        return None
    return f"are one-hot columns: {'exactly' if complete else 'at most'} one is set in each row"


def _as_shares(values: np.ndarray) -> str | None:
    """Describe columns whose sum misses a total by no more than their rounding, in most rows."""
    sums = values.sum(axis=1)
    total = min(_TOTALS, key=lambda total: abs(np.median(sums) - total))
    steps = (10.0**-decimals for decimals in range(7))
    step = next((s for s in steps if np.allclose(values / s, np.round(values / s), 0, 1e-3)), 1e-6)
    close = np.abs(sums - total) <= values.shape[1] * step / 2 + 1e-6 * total
    if close.mean() < 0.95 or sums[close].var() > 0.02 * values[close].var(axis=0).sum():
        return None
    return f"are {'percentages' if total == 100 else 'shares'} that sum to {total} in each row"
