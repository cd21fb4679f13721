"""A filter on key=value folders alone, such as one day, chooses files. It need see no row."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, StringType, StructField, StructType

from ndcg_spark.engines.spark_errors import refusals
from ndcg_spark.errors import InputError
from ndcg_spark.inputs.files import File
from ndcg_spark.inputs.source import NoRows, Source, filter_columns

_NUMBER = "_ndcg_folder"

Opener = Callable[[list[File], str | None], Source]


def narrowed(
    spark: SparkSession,
    files: list[File],
    where: str | None,
    open_files: Opener,
) -> Source:
    """The files that the filter chooses with no filter left, or else all of them with it.

    The second way is always right, and it words any fault, such as a day that is not there.
    """
    if where and (chosen := _passing(spark, files, where)):
        with suppress(NoRows):
            source = open_files(chosen, None)
            seen = chain([source], _witnesses(files, chosen, open_files))
            if all(_agrees(other, source, where) for other in seen):
                return source
    return open_files(files, where)


def _passing(spark: SparkSession, files: list[File], where: str) -> list[File]:
    """Spark judges each folder as a row of text. No file passes a filter that needs more."""
    folders = list(dict.fromkeys(file.partitions for file in files))
    rows = [{key.lower(): value or None for key, value in pairs} for pairs in folders]
    if not any(rows) or [*map(len, rows)] != [*map(len, folders)]:  # no key, or one given twice
        return []
    names = sorted({_NUMBER}.union(*rows))
    text = json.dumps([row | {_NUMBER: str(number)} for number, row in enumerate(rows)])
    kind = ArrayType(StructType([StructField(name, StringType()) for name in names]))
    one_row = spark.sql("SELECT 0 AS _ndcg_row")
    frame = one_row.select(F.inline(F.from_json(F.lit(text), kind)))
    with suppress(InputError, PySparkException), refusals("Spark"):
        # A join refuses a condition that can differ from row to row, as rand() does.
        _ = frame.join(one_row, F.expr(where), "semi").schema
        passing = {folders[int(row[_NUMBER])] for row in frame.where(where).collect()}
        return [file for file in files if file.partitions in passing]
    return []


def _witnesses(files: list[File], chosen: list[File], open_files: Opener) -> Iterator[Source]:
    """A few files that speak for the rest: the first under each set of keys, and a neighbour."""
    firsts = {file.keys: file for file in reversed(files)}
    for file in {*firsts.values(), files[max(files.index(chosen[0]) - 1, 0)]} - {chosen[0]}:
        with suppress(InputError):  # such as another day, still being written
            yield open_files([file], None)


def _agrees(other: Source, chosen: Source, where: str) -> bool:
    """Not if the chosen files have lost a column, or the filter names one that no folder gives.

    That may have a function's name, such as `user`, or be a key of other files' folders.
    """
    named = set(filter_columns(replace(other, where=where)))
    lost = other.first.roles.filled.keys() - chosen.first.roles.filled.keys()
    return named <= set(other.first.constants) and not lost
