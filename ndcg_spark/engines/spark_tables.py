"""Inputs whose rows Spark itself scans: DataFrames and tables."""

import io
import re
from contextlib import redirect_stdout, suppress
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import (
    ArrayType,
    DataType,
    MapType,
    StructType,
    TimestampType,
    UserDefinedType,
)

from ndcg_spark.engines.frames import column
from ndcg_spark.engines.spark_errors import failed_casts, refusals
from ndcg_spark.errors import InputError
from ndcg_spark.inputs.batch import Batch, Request
from ndcg_spark.inputs.files import shown
from ndcg_spark.inputs.memory import row_order
from ndcg_spark.inputs.source import Source, empty_batch

FILE, POSITION, SPLIT = "_ndcg_file", "_ndcg_position", "_ndcg_split"
UNKNOWN_ROWS = 100_000_000
LEAST_BYTES_A_ROW = 6  # too many buckets cost little, and too few cost memory


def scanned(
    frame: DataFrame, request: Request, origin: str, where: str | None, rows: int | None = None
) -> Source:
    if where:
        with refusals(f"{origin}, filter"):
            frame = frame.where(where)
            _ = frame.select("*").schema  # Spark Connect checks the filter only now
    fields = [
        (f.name, _arrow_type(f.dataType)) for f in frame.schema if f.name not in (FILE, POSITION)
    ]
    schema = pa.schema(fields)
    order = (lambda: row_order(0, 0, 0)) if POSITION in frame.columns else None
    roles, sample = request.roles(schema, origin), empty_batch(schema)
    if request.purpose in ("judged", "results") and not (roles["score"] or roles["rank"]):
        sample = _with_first_texts(sample, frame)  # one may be a score under an unknown name
    first = Batch(sample, roles, origin, order)
    return Source(origin, first, request, rows or _estimated_rows(frame), frame)


def _with_first_texts(empty: pa.RecordBatch, frame: DataFrame) -> pa.RecordBatch:
    names = [field.name for field in empty.schema if field.type == pa.string()]
    with failed_casts():
        rows = frame.select(*map(column, names)).head(100) if POSITION in frame.columns else []
    columns = [
        pa.array([row[f.name] for row in rows], f.type)
        if f.name in names
        else pa.nulls(len(rows), f.type)
        for f in empty.schema
    ]
    return pa.RecordBatch.from_arrays(columns, schema=empty.schema)


def _arrow_type(kind: DataType) -> pa.DataType:
    """A column that we cannot use, such as a feature vector, only needs a name."""
    if isinstance(kind, ArrayType) and isinstance(kind.elementType, StructType):
        return pa.list_(pa.struct([(f.name, _arrow_type(f.dataType)) for f in kind.elementType]))
    if isinstance(kind, ArrayType):
        return pa.list_(_arrow_type(kind.elementType))
    if isinstance(kind, TimestampType):  # for which some versions of PySpark must be told a zone
        return pa.timestamp("us", "UTC")
    if not isinstance(kind, UserDefinedType | MapType | StructType):
        with suppress(TypeError, PySparkException):
            return to_arrow_type(kind)
    return pa.struct([])


def _estimated_rows(frame: DataFrame) -> int:
    """From the sizes that Spark gives the plan's leaves. Its estimate for a join is a product."""
    with redirect_stdout(io.StringIO()) as plan:
        frame.explain("cost")
    pattern = r"(?:Relation|Range|RDD).*Statistics\(sizeInBytes=([\d.E+]+) (\w)"
    leaves = re.findall(pattern, plan.getvalue().partition("== Physical Plan")[0])
    size = sum(float(number) * 1024 ** "BKMGTPE".index(unit) for number, unit in leaves)
    rows = int(size // LEAST_BYTES_A_ROW) + 1 if 0 < size < 2**50 else UNKNOWN_ROWS
    multiplies = re.search(r"- (Join|Generate) |^(Join|Generate) ", plan.getvalue(), re.MULTILINE)
    return max(rows, UNKNOWN_ROWS) if multiplies else rows


def catalog_table(
    spark: SparkSession, name: str, request: Request, origin: str, where: str | None
) -> Source:
    try:
        with refusals(origin):
            return scanned(spark.table(name), request, origin, where)
    except InputError as error:
        if "TABLE_OR_VIEW_NOT_FOUND" not in str(error):
            raise
        raise InputError(
            f"{origin}: Spark's catalog has no such table.\nCheck the name. To see a Hive "
            "metastore's tables, Spark needs spark.sql.catalogImplementation=hive."
        ) from None


def table_folder(
    spark: SparkSession, kind: str, path: str, request: Request, where: str | None
) -> Source:
    try:
        frame = spark.read.format(kind).load(path)
        _ = frame.schema
    except Exception as error:
        if not re.search("DATA_SOURCE_NOT_FOUND|Failed to find", str(error)):
            raise
        raise InputError(
            f"{shown(path)} is a {kind.title()} table, whose files are not its rows, and Spark "
            f"has no {kind} reader.\nAdd one with --packages, or give the table as table:db.name."
        ) from None
    return scanned(frame, request, shown(path), where)


def with_splits(frame: DataFrame) -> DataFrame:
    """Add a column that changes where a task goes on to another file, if Spark can tell.

    Spark packs files by size, so there a query may be cut off in the middle of a batch. Missing
    such a place, as between files of one size, costs a second scan, and never changes the result.
    """
    with suppress(InputError), refusals("Spark"):  # as it does for a join of two scans
        marked = frame.withColumn(SPLIT, F.input_file_block_length())
        _ = marked.schema
        return marked
    return frame


def split_position() -> Any:
    """Orders a file's rows: by the split that they are in, then as the split's task reads them."""
    in_task = F.monotonically_increasing_id() % 2**33
    return F.shiftleft(F.shiftright(F.col("_metadata.file_block_start"), 10), 33) + in_task
