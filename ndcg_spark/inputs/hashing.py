"""A 64-bit hash of text, computed on Arrow's buffers with no Python strings.

Stored `judgments_hash` values are built on it, so changing it changes the report format.
"""

import numpy as np
import pyarrow as pa

from ndcg_spark.core.arrays import GOLDEN, Array, HashArray, mix

_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], dtype=np.uint64)
_WORDS_AT_ONCE = 16
_CACHED_WORDS = 2**15


def byte_offsets(texts: pa.StringArray) -> Array:
    """Where each text starts in the array's data, and where the last one ends."""
    if not len(texts):
        return np.zeros(1, dtype=np.int32)
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, texts.offset * 4)


def hash_text(texts: pa.StringArray) -> HashArray:
    """The text's length, plus each 8-byte word scrambled by a multiplier of its own."""
    bounds = byte_offsets(texts).astype(np.int64)
    size = int(bounds[-1] - bounds[0])
    data = np.empty(size + 8 * _WORDS_AT_ONCE, dtype=np.uint8)
    if size:
        data[:size] = np.frombuffer(texts.buffers()[2], np.uint8, size, int(bounds[0]))
    starts, lengths = bounds[:-1] - bounds[0], np.diff(bounds)
    hashes = lengths.view(np.uint64) * GOLDEN

    count = -(-int(lengths.max(initial=0)) // 8)
    multipliers = mix(np.arange(1, count + 1, dtype=np.uint64)) | np.uint64(1)
    width = min(-(-size // (8 * max(len(texts), 1))) + 1, _WORDS_AT_ONCE)  # suits most of the texts
    if size:
        hashes += _words(data, starts, lengths, multipliers[:width])
    rows = np.arange(len(texts) if count > width else 0)
    for word in range(width, count, _WORDS_AT_ONCE):
        rows = rows[lengths[rows] > 8 * word]
        more = multipliers[word : word + _WORDS_AT_ONCE]
        hashes[rows] += _words(data, starts[rows] + 8 * word, lengths[rows] - 8 * word, more)
    return hashes


def _words(data: Array, starts: Array, lengths: Array, multipliers: HashArray) -> HashArray:
    """The sum of each text's next few scrambled words. Past its end a text reads 0, and adds 0."""
    width, sums = len(multipliers), np.empty(len(starts), dtype=np.uint64)
    spans: Array = np.ndarray(len(data) - 8 * width + 1, f"V{8 * width}", data, strides=(1,))
    full, step = int(lengths.min()) // 8, _CACHED_WORDS // width
    for part in (slice(row, row + step) for row in range(0, len(starts), step)):
        words = np.ascontiguousarray(spans[starts[part]].view("<u8").reshape(-1, width).T)
        for word in range(full, width):
            words[word] &= _FIRST_BYTES.take(lengths[part] - 8 * word, mode="clip")
        words *= multipliers[:, None]
        mix(words).sum(axis=0, out=sums[part])
    return sums
