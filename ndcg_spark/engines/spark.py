"""The Spark engine: two vectorised UDFs with one shuffle of blocks between them."""

import uuid
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from ndcg_spark.engines import spark_inputs, spark_scans, wire
from ndcg_spark.engines.frames import frame_of, table_of
from ndcg_spark.engines.session import settings, ship_package
from ndcg_spark.engines.spark_errors import failed_casts
from ndcg_spark.engines.spark_kept import SparkOutcome
from ndcg_spark.engines.spark_shortcut import from_plain_files
from ndcg_spark.errors import InputError
from ndcg_spark.inputs.batch import OtherColumns, Request
from ndcg_spark.inputs.source import Source
from ndcg_spark.scoring.blocks import Parts
from ndcg_spark.scoring.exchange import KEPT, Work, merged, results_of, second_pass

MOST_PARTS_COLLECTED = 256  # past this many buckets, executors merge the sums before the driver


class SparkEngine:
    name = "spark"

    def __init__(self, spark: SparkSession, scratch: str | None = None):
        self.spark, self._scratch = spark, scratch
        ship_package(spark)

    def open(self, data: Any, request: Request, origin: str, where: str | None) -> Source:
        return spark_inputs.open_input(self.spark, data, request, origin, where)

    def run(self, work: Work, sources: Sequence[Source], keep: bool = False) -> SparkOutcome:
        try:
            return self._run(work, [*map(from_plain_files, sources)], keep)
        except OtherColumns:
            return self._run(work, sources, keep)

    def _run(self, work: Work, sources: Sequence[Source], keep: bool) -> SparkOutcome:
        run_id = uuid.uuid4().hex

        def gather(frames: Iterator[pd.DataFrame], _: str = run_id) -> Iterator[pd.DataFrame]:
            # The id makes each plan new, so that Spark never serves it from an earlier run's cache.
            outputs = second_pass(work, wire.from_pandas(frames))
            return wire.to_pandas((0, *output) for output in outputs)

        with settings(self.spark, _settings(work, sources)), failed_casts():
            spread = reduce(
                lambda a, b: a.union(b), spark_scans.first_passes(self.spark, work, sources)
            )
            blocks = spread.repartition("bucket").mapInPandas(lambda f: gather(f), wire.SCHEMA)
            outcome = self._stored(blocks, run_id) if keep else SparkOutcome({}, blocks)
            try:
                small = outcome.blocks.where(~F.col("kind").startswith(wire.prefix_of(KEPT)))
                if work.buckets > MOST_PARTS_COLLECTED:
                    small = small.repartition(4, "kind").mapInPandas(_merge, wire.SCHEMA)
                # Adaptive execution would fill the cache in one job, and read it in another.
                with settings(self.spark, {"spark.sql.adaptive.enabled": "false"} if keep else {}):
                    rows = small.collect()
                outcome.results = results_of(wire.output_of(r.kind, r.payload) for r in rows)
            except BaseException:
                outcome.close()
                raise
        return outcome

    def frame(self, table: Any) -> DataFrame:
        return frame_of(self.spark, table) if isinstance(table, pa.Table) else table.frame()

    def collect(self, table: Any) -> pa.Table:
        return table if isinstance(table, pa.Table) else table_of(table.frame())

    def _stored(self, blocks: DataFrame, run_id: str) -> SparkOutcome:
        """The means and the per-query rows must come from one pass: a second may differ."""
        if self._scratch:
            folder = f"{self._scratch.rstrip('/')}/ndcg-spark-{run_id}"
            blocks.write.parquet(folder)
            return SparkOutcome({}, self.spark.read.schema(wire.SCHEMA).parquet(folder), folder)
        try:
            return SparkOutcome({}, blocks.persist(StorageLevel.DISK_ONLY))
        except PySparkException:
            raise InputError(
                "This Spark session does not allow caching.\nGive it a folder with --scratch."
            ) from None


def _merge(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    done: Parts = {}
    for _, kind, block in wire.from_pandas(frames):
        earlier = [(kind, done[kind])] if kind in done else []
        done = {**done, **merged([*earlier, (kind, block)])}
    return wire.to_pandas((0, *output) for output in done.items())


def _settings(work: Work, sources: Sequence[Source]) -> dict[str, object]:
    rows, size = spark_scans.batch_limits(sources)
    return {
        "spark.sql.execution.arrow.maxRecordsPerBatch": rows,
        "spark.sql.execution.arrow.maxBytesPerBatch": size,
        "spark.sql.inMemoryColumnarStorage.batchSize": 1,  # a row is a block already
        # Buckets are many and may be tiny, so let Spark pack them into tasks by their real size.
        "spark.sql.adaptive.enabled": "true",
        "spark.sql.adaptive.coalescePartitions.enabled": "true",
        "spark.sql.adaptive.coalescePartitions.initialPartitionNum": spark_scans.partitions_for(
            work
        ),
        "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",
    }
