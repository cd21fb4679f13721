"""A filter on key=value folders alone, such as one day, chooses files. It need see no row."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, StringType, StructField, StructType

from ndcg_spark.engines.spark_errors import refusals
from ndcg_spark.errors import InputError
from ndcg_spark.inputs.files import File, laid_out_alike
from ndcg_spark.inputs.source import NoRows, Source, filter_columns

_NUMBER = "_ndcg_folder"


def narrowed(
    spark: SparkSession,
    files: list[File],
    where: str | None,
    open_files: Callable[[list[File], str | None], Source],
) -> Source:
    """The files that the filter chooses with no filter left, or else all of them with it."""
    if where and (chosen := _passing(spark, files, where)):
        with suppress(NoRows):
            source = open_files(chosen, None)
            # A file's own column may have a folder's name, or a function's, such as `user`.
            only_in_folders = set(source.first.constants) - set(source.first.shadowed)
            if set(filter_columns(replace(source, where=where))) <= only_in_folders:
                return source
    return open_files(files, where)


def _passing(spark: SparkSession, files: list[File], where: str) -> list[File]:
    """Spark judges each folder as a row of text. Nothing passes a filter that needs more."""
    if not (laid_out_alike(files) and files[0].partitions):
        return []
    folders = list(dict.fromkeys(file.partitions for file in files))
    rows = [{k: v or None for k, v in keys} | {_NUMBER: str(n)} for n, keys in enumerate(folders)]
    kind = ArrayType(StructType([StructField(name, StringType()) for name in rows[0]]))
    one_row = spark.sql("SELECT 0 AS _ndcg_row")
    frame = one_row.select(F.inline(F.from_json(F.lit(json.dumps(rows)), kind)))
    with suppress(InputError, PySparkException), refusals("Spark"):
        # A join refuses a condition that can differ from row to row, as rand() does.
        _ = frame.join(one_row, F.expr(where), "semi").schema
        passing = {folders[int(row[_NUMBER])] for row in frame.where(where).collect()}
        return [file for file in files if file.partitions in passing]
    return []
