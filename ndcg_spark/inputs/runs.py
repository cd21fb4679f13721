"""Columns whose equal values lie together, as a query's id does. A run needs handling only once."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ndcg_spark.core.arrays import BoolArray, IntArray, changes
from ndcg_spark.inputs.values import flags

_SAMPLE = 512


def new_values(column: pa.Array) -> BoolArray:
    """Mark the first row of each run of equal values. The column has no nulls."""
    if pa.types.is_dictionary(column.type):
        return changes(column.indices.to_numpy())
    marks = np.ones(len(column), dtype=bool)
    marks[1:] = flags(pc.not_equal(column[1:], column[:-1]))
    return marks


def run_starts(*columns: pa.Array) -> IntArray | None:
    """As `new_rows`, or None if the first rows are not in runs.

    That is a guess, which may choose a method but never an answer.
    """
    if not all(map(_is_comparable, columns)):
        return None
    sample = [column[:_SAMPLE] for column in columns]
    if len(new_rows(sample)) * 3 > len(sample[0]) * 2:
        return None
    return new_rows(columns)


def as_runs(values: pa.Array, starts: IntArray, size: int) -> pa.DictionaryArray:
    """A column of `size` rows that holds each run's value once."""
    numbers = np.repeat(np.arange(len(starts), dtype=np.int32), np.diff(starts, append=size))
    return pa.DictionaryArray.from_arrays(numbers, values, safe=False)


def new_rows(columns: Sequence[pa.Array]) -> IntArray:
    """The rows at which any of the columns changes."""
    return np.flatnonzero(reduce(np.logical_or, map(new_values, columns)))


def _is_comparable(column: pa.Array) -> bool:
    kinds = (
        pa.types.is_string,
        pa.types.is_large_string,
        pa.types.is_integer,
        pa.types.is_dictionary,
    )
    return not column.null_count and any(is_kind(column.type) for is_kind in kinds)
