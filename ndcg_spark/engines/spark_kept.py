"""What a run on Spark keeps: blocks of scores, which workers turn into tables' rows when asked."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ndcg_spark.engines import Expand, wire
from ndcg_spark.engines.filesystems import discard
from ndcg_spark.engines.frames import spark_schema
from ndcg_spark.engines.session import settings
from ndcg_spark.inputs.joining import concat
from ndcg_spark.scoring.blocks import Kind, Parts
from ndcg_spark.scoring.exchange import KEPT

Batches = Iterator[pa.RecordBatch]


@dataclass(frozen=True)
class SparkTable:
    blocks: DataFrame
    expand: Expand
    schema: pa.Schema

    def frame(self) -> DataFrame:
        expand = self.expand
        with settings(self.blocks.sparkSession, {}):
            return self.blocks.mapInArrow(lambda b: _rows(expand, b), spark_schema(self.schema))

    def save(self, parts: int, write: Callable[[int, Batches], None]) -> None:
        """Have workers write the rows in at most so many numbered parts, some perhaps twice."""
        expand = self.expand

        def save_part(blocks: Batches) -> Batches:
            if (first := next(blocks, None)) is None:
                return
            try:
                write(first["part"][0].as_py(), _rows(expand, chain([first], blocks)))
            except OSError as error:
                yield pa.RecordBatch.from_pydict({"error": [pickle.dumps(error)]})

        numbered = self.blocks.coalesce(parts).withColumn("part", F.spark_partition_id())
        wanted = {"spark.sql.execution.arrow.maxRecordsPerBatch": wire.FEW_BLOCKS}
        with settings(self.blocks.sparkSession, wanted):
            for row in numbered.mapInArrow(save_part, "error binary").collect():
                raise pickle.loads(row.error)


@dataclass
class SparkOutcome:
    results: Parts
    blocks: DataFrame
    scratch: str | None = None

    def table(self, what: str, expand: Expand, schema: pa.Schema) -> SparkTable:
        kept = self.blocks.where(F.col("kind").startswith(wire.prefix_of(KEPT, what)))
        return SparkTable(kept, expand, schema)

    def close(self) -> None:
        if self.scratch:
            discard(self.blocks.sparkSession, self.scratch)
        else:
            with suppress(PySparkException):
                self.blocks.unpersist()


def _rows(expand: Expand, batches: Batches) -> Batches:
    """A few blocks are joined at a time, as each makes a row group if it is written."""
    for batch in batches:
        for start in range(0, batch.num_rows, wire.FEW_BLOCKS):
            few = batch.slice(start, wire.FEW_BLOCKS)
            by_kind: dict[Kind, list[pa.RecordBatch]] = defaultdict(list)
            for name, payload in zip(few["kind"], few["payload"], strict=True):
                kind, block = wire.output_of(name.as_py(), payload.as_buffer())
                by_kind[kind].append(block)
            for kind, blocks in by_kind.items():
                yield from expand(kind, concat(blocks))
