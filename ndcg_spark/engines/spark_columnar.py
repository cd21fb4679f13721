"""Parquet and ORC files through Spark's own scan: those behind a URI or a filter."""

import re
from dataclasses import replace
from functools import reduce
from itertools import takewhile
from operator import or_
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from ndcg_spark.engines.frames import column, table_of
from ndcg_spark.engines.session import settings
from ndcg_spark.engines.spark_errors import failed_casts, refusals
from ndcg_spark.engines.spark_files import literal
from ndcg_spark.engines.spark_tables import (
    FILE,
    LEAST_BYTES_A_ROW,
    POSITION,
    scanned,
    split_position,
)
from ndcg_spark.errors import InputError, quoted
from ndcg_spark.inputs.batch import Batch, Request
from ndcg_spark.inputs.files import File, laid_out_alike, partitions_in, shown
from ndcg_spark.inputs.folders import check_copy
from ndcg_spark.inputs.source import Source, estimated_rows

_UNLIKE = (
    "its key=value folders are not laid out alike, or a file lies beside them.\n"
    "Give one table's folder at a time, with no other file in it."
)
# What Spark says when its executors cannot read the files' footers, and what that means.
_FOOTER_FAULTS = {
    "FileNotFoundException|NoSuchFileException": "the driver listed files that a worker cannot "
    "find.\nPut them where every executor can read them, such as hdfs:// or s3a://.",
    "(?i)conflicting.(directory|partition)": _UNLIKE,
    "CANNOT_MERGE|Failed merging": "its files give one column different types.\n"
    "Write them again with the same types.",
    "CANNOT_READ_FILE_FOOTER|not a Parquet file|Could not read footer": "one of its files is "
    "damaged, or is of another format.\nWrite it again, or move it away.",
}


def columnar(
    spark: SparkSession,
    kind: str,
    path: str,
    files: list[File],
    request: Request,
    where: str | None,
    are_chosen: bool = False,
) -> Source:
    """`files` are all those at the path, unless they `are_chosen` from them."""
    origin = shown(path).removeprefix("file:")
    if not laid_out_alike(files):  # Spark would pass over a file that lies beside the folders
        raise InputError(f"{origin}: {_UNLIKE}")
    ids_stay_text = {"spark.sql.sources.partitionColumnTypeInference.enabled": "false"}
    with refusals(origin), settings(spark, ids_stay_text):
        reader = spark.read.format(kind).option("mergeSchema", "true")
        nested = not any(file.partitions for file in files)
        paths = [path]
        if are_chosen or (not nested and re.search(r"(?<!\\)[*?\[{]", path)):
            # Spark would take each match for a table, and drop the folders that the glob spans.
            paths = [literal(file.path) for file in files]
            reader = reader if nested else reader.option("basePath", _base_of(files))
        try:
            frame = reader.option("recursiveFileLookup", nested).load(paths)
            _ = frame.schema
        except Exception as error:
            for sign, meaning in _FOOTER_FAULTS.items():
                if re.search(sign, str(error)):
                    raise InputError(f"{origin}: {meaning}") from None
            raise
        position = F.col("_metadata.row_index") if kind == "parquet" else split_position()
        file = F.xxhash64("_metadata.file_path")
        ordered = frame.select("*", file.alias(FILE), position.alias(POSITION))
        source = scanned(ordered, request, origin, where, estimated_rows(files, LEAST_BYTES_A_ROW))
        from_folders = tuple({key for file in files for key, _ in file.partitions})
        first = replace(source.first, constants=from_folders)
        if used := {name.lower() for name in first.roles.parents} & {*files[0].keys}:
            plain = spark.read.format(kind).options(mergeSchema="true", recursiveFileLookup="true")
            _check_copies(plain.load(paths), used, len(files))
        if len(files) > 1:
            with failed_casts():
                _check_columns(frame.where(where) if where else frame, kind, first)
        return replace(source, first=first)


def _base_of(files: list[File]) -> str:
    """The folder above the key=value folders."""
    folders = [file.path.split("/") for file in files]
    keys = {key for file in files for key, _ in file.partitions}
    common = takewhile(lambda parts: len(set(parts)) == 1, zip(*folders, strict=False))
    return "/".join(
        takewhile(lambda name: unquote(name.partition("=")[0]) not in keys, (p[0] for p in common))
    )


def _check_copies(stored: DataFrame, used: set[str], files: int) -> None:
    """Read with no regard to folders, the files show the columns that those hide from the scan."""
    for name in (name for name in stored.columns if name.lower() in used):
        pairs = stored.select(F.col("_metadata.file_path").alias(FILE), column(name)).distinct()
        # True copies have a few spellings at most, so if there are more, some of these differ.
        found = table_of(pairs.limit(10 * files)).sort_by(FILE).combine_chunks()
        for row, path in enumerate(map(unquote, found[FILE].to_pylist())):
            file = File(path, 0, partitions=partitions_in(path.split("/")[-2::-1]))
            check_copy(found[name].chunk(0)[row : row + 1], file, name)


def _check_columns(frame: DataFrame, kind: str, first: Batch) -> None:
    """Spark reads a column that a file lacks as empty, which for a grade would pass as unjudged."""
    roles = first.roles
    may_be_empty = (*roles["relevance"], *roles["ideal"], *roles.slices.values())
    if not (names := sorted({c.parent for c in may_be_empty} - set(first.constants))):
        return
    if frame.where(reduce(or_, (column(name).isNull() for name in names))).isEmpty():
        return  # which the footers' counts of nulls can show, with no scan
    filled = [F.count(column(name)) for name in names]
    by_file = frame.groupBy(F.col("_metadata.file_path").alias("path"))
    counts = by_file.agg(F.array_min(F.array(*filled)).alias("filled"))
    for path in sorted(unquote(row.path) for row in counts.where("filled = 0").collect()):
        has = {
            name.lower()
            for name in frame.sparkSession.read.format(kind).load(literal(path)).columns
        }
        if lacking := [name for name in names if name.lower() not in has]:
            raise InputError(
                f"{shown(path)} has no column {quoted(lacking[0])}, but other files have.\n"
                "Give every part of an input the same columns."
            )
