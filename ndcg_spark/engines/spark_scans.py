"""The first pass on Spark: each kind of source becomes a DataFrame of blocks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from ndcg_spark.core.arrays import IntArray, changes, runs
from ndcg_spark.engines import spark_filter, wire
from ndcg_spark.engines.frames import column
from ndcg_spark.engines.local import is_spark_frame
from ndcg_spark.engines.session import is_connect
from ndcg_spark.engines.spark_files import Fetched, contents, literal
from ndcg_spark.engines.spark_filter import Reader
from ndcg_spark.engines.spark_tables import FILE, POSITION, SPLIT, split_position, with_splits
from ndcg_spark.inputs.batch import Batch, Request
from ndcg_spark.inputs.files import OPENING_COST, File, Piece, share_out
from ndcg_spark.inputs.runs import new_values
from ndcg_spark.inputs.source import Source, read_pieces, read_table, wanted_columns
from ndcg_spark.scoring.exchange import Work, first_pass

LEAST_TASK_BYTES = 2**22  # a task costs about as much as reading this


@dataclass(frozen=True)
class Share:
    """Pieces of one input that one task reads."""

    feed: int
    pieces: list[Piece]
    request: Request


def first_passes(spark: SparkSession, work: Work, sources: Sequence[Source]) -> list[DataFrame]:
    frames: list[DataFrame] = []
    shares: list[Share] = []
    scans: list[tuple[DataFrame, Reader]]
    sizes = [_bytes_of(source) for source in sources]
    tasks = _task_count(spark, sum(sizes), work)
    for feed, source in enumerate(sources):
        if isinstance(source.data, list):
            count = max(
                round(tasks * sizes[feed] / sum(sizes)), min(tasks, sizes[feed] // 2**24), 1
            )
            dealt = share_out(source.data, count, work.tuning.split_files)
            own = [Share(feed, pieces, source.request) for pieces in dealt]
            if not source.where:
                shares += own
                continue
            scans = [(spark.range(0, len(own), 1, len(own)), partial(_read_shares, own))]
        else:
            scans = list(_scans(spark, source, work))
        for frame, read in scans:
            if source.where:
                frame, read = spark_filter.filtered(frame, read, source)
            frames.append(frame.mapInArrow(_spreading(work, feed, read), wire.SCHEMA))

    def read_files(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for task in (int(number) for frame in frames for number in frame["id"]):
            share = shares[task]
            batches = read_pieces(share.pieces, share.request)
            yield from wire.to_pandas(first_pass(work, share.feed, task, batches))

    if shares:
        frames.append(
            spark.range(0, len(shares), 1, len(shares)).mapInPandas(read_files, wire.SCHEMA)
        )
    return frames


def _spreading(
    work: Work, feed: int, read: Reader
) -> Callable[[Iterator[pa.RecordBatch]], Iterator[pa.RecordBatch]]:
    def spread(rows: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        task = TaskContext.get()
        yield from wire.to_arrow(
            first_pass(work, feed, task.partitionId() if task else 0, read(rows))
        )
        for _ in rows:  # after a fault; a worker that leaves input unread is not used again
            pass

    return spread


def batch_limits(sources: Sequence[Source]) -> tuple[int, int]:
    """The rows and the bytes that Spark hands to a worker at once, the same in both passes."""
    by_rows = [
        source.request.rows_for(source.first.roles)
        for source in sources
        if is_spark_frame(source.data) or source.where or getattr(source.data, "heads", None)
    ]
    if by_rows:  # under any lower limit Spark 4 measures every row, which triples the hand-over
        return min(by_rows), 2**31 - 1
    return wire.FEW_BLOCKS, wire.BATCH_BYTES


def partitions_for(work: Work) -> int:
    """More than the buckets, so that few of those share one."""
    return min(4 * work.buckets, 2**15)


def _bytes_of(source: Source) -> int:
    return sum(f.size + OPENING_COST for f in source.data) if isinstance(source.data, list) else 0


def _task_count(spark: SparkSession, size: int, work: Work) -> int:
    """Whole waves of tasks, so that no core waits for a straggler."""
    cores = 8 if is_connect(spark) else spark.sparkContext.defaultParallelism
    # Past 200 partitions, Spark's shuffle holds all of a task's output in the heap to sort it.
    is_sorted = partitions_for(work) > 200 and not work.settle  # which leaves it little to sort
    most = work.tuning.task_bytes // (4 if is_sorted else 1) or 1
    needed = -(-size // most)
    return max(min(-(-needed // cores) * cores, size // LEAST_TASK_BYTES), needed, 1)


def _scans(spark: SparkSession, source: Source, work: Work) -> Iterator[tuple[DataFrame, Reader]]:
    request, data = source.request, source.data
    if isinstance(data, pa.Table):
        table, step = data.select(wanted_columns(source)), request.rows_for(source.first.roles)
        starts = range(0, table.num_rows, step)
        parts = [
            (start, wire.to_bytes(table.slice(start, step).combine_chunks())) for start in starts
        ]
        yield spark.createDataFrame(parts, "start long, part binary"), partial(_read_parts, request)
    elif isinstance(data, Fetched):
        heads = data.heads if work.tuning.split_files else {}
        if whole := [file for file in data.files if file.path not in heads]:
            yield (
                contents(spark, whole),
                partial(_read_contents, {f.path: f for f in whole}, request),
            )
        if large := [file for file in data.files if file.path in heads]:
            lines = spark.read.text([literal(file.path) for file in large]).select(
                F.col("_metadata.file_path").alias("path"),
                F.col("_metadata.file_block_start").alias("start"),
                split_position().alias("position"),
                F.col("value").cast("binary").alias("line"),
            )
            yield lines, partial(_read_lines, {f.path: f for f in large}, heads, request)
    else:
        ordered = [FILE, POSITION] if source.ordered and POSITION in data.columns else []
        frame = with_splits(data.select(*map(column, wanted_columns(source) + ordered)))
        yield frame, partial(_read_rows, request)


def _read_rows(request: Request, rows: Iterator[pa.RecordBatch]) -> Iterator[Batch]:
    assert request.first is not None
    for whole in rows:
        split = whole[SPLIT].to_numpy() if SPLIT in whole.schema.names else np.zeros(len(whole))
        for table in map(whole.slice, *runs(changes(split))):
            order = partial(_order_in, table) if POSITION in table.schema.names else None
            yield replace(request.first, table=table, order=order)


def _order_in(table: pa.RecordBatch) -> tuple[IntArray, IntArray]:
    return table[FILE].to_numpy(), table[POSITION].to_numpy()


def _read_shares(shares: list[Share], rows: Iterator[pa.RecordBatch]) -> Iterator[Batch]:
    for number in (number for table in rows for number in table["id"].to_pylist()):
        yield from read_pieces(shares[number].pieces, shares[number].request)


def _read_parts(request: Request, rows: Iterator[pa.RecordBatch]) -> Iterator[Batch]:
    for table in rows:
        for start, part in zip(table["start"], table["part"], strict=True):
            batch = wire.from_bytes(part.as_py())
            yield from read_table(pa.Table.from_batches([batch]), request, start.as_py())


def _read_contents(
    files: dict[str, File], request: Request, rows: Iterator[pa.RecordBatch]
) -> Iterator[Batch]:
    for table in rows:
        for path, content in zip(table["path"], table["content"], strict=True):
            file = replace(files[path.as_py()], content=content.as_py())
            yield from read_pieces([Piece(file)], request)


def _read_lines(
    files: dict[str, File],
    heads: dict[str, bytes],
    request: Request,
    rows: Iterator[pa.RecordBatch],
) -> Iterator[Batch]:
    """Join each run of one split's lines into a piece, for the readers that local files use."""
    last = None
    for table in rows:
        starts, sizes = runs(new_values(table["path"]) | changes(table["start"].to_numpy()))
        for row, size in zip(starts, sizes, strict=True):
            path = unquote(table["path"][row].as_py()).replace(":///", ":/", 1)  # as it was listed
            split = path, table["start"][row].as_py()
            lines = pa.ListArray.from_arrays(np.array([row, row + size], np.int32), table["line"])
            content = pc.binary_join(lines, pa.scalar(b"\n"))[0].as_py() + b"\n"
            opens_file = split[1] == 0 and split != last
            start = 0 if opens_file else table["position"][row].as_py()
            file, last = replace(files[path], content=content), split
            yield from read_pieces([Piece(file, start, head=heads[file.path])], request)
