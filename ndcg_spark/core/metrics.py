"""Every metric for many lists and many cutoffs at once. Each result is lists by cutoffs.

Where a ranking still has ties, each metric is its exact expectation over their orders
(McSherry and Najork, 2008).
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ndcg_spark.core.arrays import (
    Array,
    BoolArray,
    FloatArray,
    IntArray,
    changes,
    distinct_columns,
    offsets,
    order_within,
    runs,
    scan,
)
from ndcg_spark.core.convention import Convention
from ndcg_spark.core.gains import discounts_at, gains_of, is_relevant
from ndcg_spark.core.ranking import Ranking

STATUSES = ("scored", "no_relevant", "missing", "unjudged")
SCORED, NO_RELEVANT, MISSING, UNJUDGED = range(4)


class Tally:
    """Adds up one value a row, within each list and down to each cutoff, in a single pass."""

    def __init__(self, count: int, owner: IntArray, place: IntArray, cutoffs: Sequence[int]):
        self.limits = np.array([k or np.inf for k in cutoffs])
        self.shape = (len(cutoffs) + 1, count)  # the last band holds what lies past every cutoff
        longest = int(place.max(initial=0)) + 1
        if longest < len(place):
            band = np.searchsorted(self.limits, np.arange(longest), side="right")
            self.bins = (band * count).take(place)
        else:
            self.bins = np.searchsorted(self.limits, place, side="right") * count
        self.bins += owner

    def __call__(self, values: Array | None, rows: IntArray | slice = slice(None)) -> FloatArray:
        bands = np.bincount(self.bins[rows], values, self.shape[0] * self.shape[1])
        return _running(bands.reshape(self.shape)[:-1].astype(np.float64, copy=False)).T


@dataclass(frozen=True)
class Truth:
    """What the judgments say of each list's query, whatever was returned."""

    judged: BoolArray
    relevant: IntArray  # R, the count of relevant judgments
    idcg: FloatArray


def dcg_of(
    count: int,
    owner: IntArray,
    place: IntArray,
    gains: FloatArray,
    convention: Convention,
    cutoffs: Sequence[int],
) -> FloatArray:
    return Tally(count, owner, place, cutoffs)(gains * discounts_at(place, convention))


def best_dcg(
    count: int,
    owner: IntArray,
    grades: FloatArray,
    convention: Convention,
    cutoffs: Sequence[int],
    lengths: IntArray | None = None,
) -> FloatArray:
    """The DCG of each list's grades in their best order, among `lengths` places, if given."""
    if (counted := _best_by_counting(count, owner, grades, convention, cutoffs)) is not None:
        return counted
    gains = gains_of(grades, convention)
    if gains.min(initial=0) == 0:  # then rows that gain nothing come last, and add nothing
        gaining = np.flatnonzero(gains > 0)
        owner, gains = owner[gaining], gains[gaining]
    order = order_within(owner, -gains)
    owner = owner[order]
    place = offsets(changes(owner))
    if lengths is not None and gains.min(initial=0) < 0:  # a loss comes after every empty place
        place += (lengths - np.bincount(owner, minlength=count))[owner] * (gains[order] < 0)
    if cutoffs[-1]:
        top = np.flatnonzero(place < cutoffs[-1])
        order, owner, place = order[top], owner[top], place[top]
    return dcg_of(count, owner, place, gains[order], convention, cutoffs)


def _best_by_counting(
    count: int, owner: IntArray, grades: FloatArray, convention: Convention, cutoffs: Sequence[int]
) -> FloatArray | None:
    """With no sort, where grades are a few whole numbers. Lists with equal counts share a sum."""
    top = grades.max(initial=0)
    if not (grades.min(initial=0) >= 0 and (top + 1) * count * 2 <= len(grades)):
        return None
    levels, worth = grades.astype(np.int64), gains_of(np.arange(top + 1), convention)
    if worth.min() < 0 or (levels != grades).any():
        return None
    levels *= count
    levels += owner
    best = np.argsort(-worth, kind="stable")[: np.count_nonzero(worth)]
    sizes = np.bincount(levels, minlength=count * len(worth)).reshape(len(worth), count)[best]
    if cutoffs[-1]:
        sizes = np.diff(np.minimum(_running(sizes), cutoffs[-1]), axis=0, prepend=0)
    sizes, kind = distinct_columns(sizes)
    count = sizes.shape[1]
    gains = np.repeat(np.tile(worth[best], count), sizes.T.ravel())
    owner = np.repeat(np.arange(count), sizes.sum(axis=0))
    return dcg_of(count, owner, offsets(changes(owner)), gains, convention, cutoffs)[kind]


def measure(
    ranking: Ranking,
    grades: FloatArray,
    truth: Truth,
    convention: Convention,
    cutoffs: Sequence[int],
    metrics: Collection[str],
) -> dict[str, Array]:
    """Score lists whose tie rule has been applied. A list left out of the means has NaN values."""
    tally = Tally(ranking.count, ranking.owner, ranking.place, cutoffs)
    length = ranking.lengths[:, None]
    returned = length[:, 0] > 0
    judged = ~np.isnan(grades)
    shown = np.minimum(length, tally.limits)
    if judged.all() and length.sum() == len(grades):
        judged_share = _ratio(shown, shown, np.nan)
    else:
        judged_share = _ratio(tally(ranking.share_within_ties(judged)), shown, np.nan)
        if convention.unjudged == "drop":
            ranking, grades = ranking.keeping(judged), grades[judged]
            tally = Tally(ranking.count, ranking.owner, ranking.place, cutoffs)
            length = ranking.lengths[:, None]

    gains = ranking.share_within_ties(gains_of(grades, convention))
    dcg = tally(gains * discounts_at(ranking.place, convention))
    values = {"dcg": dcg, "idcg": truth.idcg.copy(), "judged_share": judged_share}
    if "ndcg" in metrics:
        with np.errstate(over="ignore"):  # callers know the list, and ask `refused_ndcg`
            values["ndcg"] = _ratio(dcg, truth.idcg, float(convention.no_relevant == "one"))
        values["ndcg"][~returned] = 0.0
    if set(metrics) - {"ndcg"}:
        depth = np.where(np.isinf(tally.limits), length, tally.limits)
        found = _companions(ranking, is_relevant(grades, convention), tally, depth, truth.relevant)
        values |= {name: found[name] for name in metrics if name in found}

    status = (truth.idcg == 0).astype(np.int8)
    status[~returned] = MISSING
    status[~truth.judged] = UNJUDGED
    skipped = [False, convention.no_relevant == "skip", convention.missing == "skip", True]
    left_out = np.array(skipped)[status]
    if left_out.any():
        for matrix in values.values():
            matrix[left_out] = np.nan
    return {"status": status, **values}


def tied_share(ranking: Ranking, cutoffs: Sequence[int]) -> FloatArray:
    """The share of each returned top k whose place depends on the tie rule."""
    if not ranking.has_ties:
        return np.where(ranking.lengths[:, None] > 0, np.zeros(len(cutoffs)), np.nan)
    rows = np.flatnonzero(ranking.in_tie)
    tally = Tally(ranking.count, ranking.owner[rows], ranking.place[rows], cutoffs)
    return _ratio(tally(None), np.minimum(ranking.lengths[:, None], tally.limits), np.nan)


def _companions(
    ranking: Ranking, relevant: BoolArray, tally: Tally, depth: Array, known: IntArray
) -> dict[str, FloatArray]:
    """Precision, recall, average precision, reciprocal rank and hit rate, as trec_eval has them.

    Only tie groups that hold a relevant row add anything. Such a group has n rows, r of them
    relevant, and comes after B relevant rows; o is a row's offset in it.
    """
    if ranking.has_ties:
        starts, sizes = ranking.groups
        in_group = np.add.reduceat(relevant, starts, dtype=np.int64)
        rows = np.flatnonzero(np.repeat(in_group > 0, sizes))
        sizes, in_group = sizes[in_group > 0], in_group[in_group > 0]
        n, r = np.repeat(sizes, sizes), np.repeat(in_group, sizes)
        o = offsets(~ranking.tied[rows])
        seen = np.repeat(np.cumsum(in_group) - in_group, sizes)
        starts, sizes = runs(changes(ranking.owner[rows]))
        before = seen - np.repeat(seen[starts], sizes)
        chance = r / n
        hits_so_far = chance * (before + 1 + o * (r - 1) / np.maximum(n - 1, 1))
        first = np.flatnonzero(before == 0)
        stops = np.minimum(1, r[first] / (n[first] - o[first]))
        passed = np.where(o[first] > 0, np.roll(1 - stops, 1), 1.0)
        first_chance = scan(np.multiply, passed, o[first]) * stops
    else:
        rows = np.flatnonzero(relevant)
        hits_so_far = offsets(changes(ranking.owner[rows])) + 1
        first = np.flatnonzero(hits_so_far == 1)
        chance, first_chance = None, np.ones(len(first))

    ranks = ranking.place[rows] + 1.0
    hits = tally(chance, rows)
    return {
        "precision": _ratio(hits, depth, 0.0),
        "recall": _ratio(hits, known[:, None], 0.0),
        "map": _ratio(tally(hits_so_far / ranks, rows), known[:, None], 0.0),
        "mrr": tally(first_chance / ranks[first], rows[first]),
        "hit_rate": np.minimum(tally(first_chance, rows[first]), 1.0),
    }


def _running(matrix: Array) -> Array:
    """Accumulate rows, in place. `cumsum` is several times slower down a few long rows."""
    for before, row in pairwise(matrix):
        row += before
    return matrix


def _ratio(top: Array, bottom: Array, over_zero: float) -> FloatArray:
    result = np.full_like(top, over_zero, dtype=np.float64)
    np.divide(top, bottom, out=result, where=bottom != 0)
    return result
