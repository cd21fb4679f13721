"""Opening an input on Spark: who reads it, the workers with PyArrow or Spark's own scan."""

import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from ndcg_spark.engines import spark_files
from ndcg_spark.engines.filesystems import is_direct
from ndcg_spark.engines.local import is_spark_frame
from ndcg_spark.engines.session import is_local
from ndcg_spark.engines.spark_columnar import columnar
from ndcg_spark.engines.spark_folders import narrowed
from ndcg_spark.engines.spark_shortcut import with_plain_files
from ndcg_spark.engines.spark_tables import catalog_table, scanned, table_folder
from ndcg_spark.errors import InputError
from ndcg_spark.inputs import formats
from ndcg_spark.inputs.batch import Request, Unsplittable
from ndcg_spark.inputs.files import (
    TABLE_MARKS,
    TABLE_PREFIX,
    File,
    Piece,
    absolute,
    laid_out_alike,
    list_files,
    local_path,
    shown,
    table_format,
)
from ndcg_spark.inputs.source import Source, estimated_rows, first_batch, open_files, open_memory

SMALL_FILE = 2**25  # Spark hands a text file up to this size over whole, and a larger one by lines
MOST_SENT = 2**24  # bytes of one input that the driver sends to executors on other machines


def open_input(
    spark: SparkSession, data: Any, request: Request, origin: str, where: str | None
) -> Source:
    if is_spark_frame(data):
        return with_plain_files(scanned(data, request, origin, where))
    if not isinstance(data, str):
        return replace(open_memory(data, request, origin), where=where)
    origin = shown(data)
    if data.startswith(TABLE_PREFIX):
        return catalog_table(spark, data.removeprefix(TABLE_PREFIX), request, origin, where)
    if "**" in data and not is_direct(spark, data):
        raise InputError(f"{origin}: Spark reads ** as a single *.\nGive the folder instead.")
    if not is_direct(spark, data) and (files := spark_files.listing(spark, data)):
        return _through_spark(spark, data, files, request, where)
    if (path := local_path(data)) is None:
        raise InputError(
            f"{origin}: there is no such file or folder, or it is empty. Check the path."
        )
    return _from_driver(spark, path, is_direct(spark, data), request, where)


def _from_driver(
    spark: SparkSession, path: str, is_shared: bool, request: Request, where: str | None
) -> Source:
    """Files on the driver's machine. `is_shared` if Spark gives their path the same meaning."""
    uri = f"file:{absolute(path)}"
    uri = spark_files.literal(uri) if os.path.exists(path) else uri
    if kind := table_format(path):
        return table_folder(spark, kind, uri, request, where)
    opener = partial(_open_local, spark, path, uri, is_shared, request)
    return narrowed(spark, list_files(path), where, opener)


def _open_local(
    spark: SparkSession,
    path: str,
    uri: str,
    is_shared: bool,
    request: Request,
    files: list[File],
    where: str | None,
) -> Source:
    source = open_files(files, request, shown(path))
    files = [replace(file, given=file.path, path=absolute(file.path)) for file in files]
    if not (is_shared and is_local(spark)) and sum(file.size for file in files) <= MOST_SENT:
        files = [replace(file, content=Path(file.path).read_bytes()) for file in files]
    elif not is_shared:
        raise InputError(
            f"{shown(path)} is on the driver's machine only, and is too large to send.\n"
            "Copy it to storage that the cluster reads, or use --engine local."
        )
    elif where and "**" not in path and laid_out_alike(files):
        with next(file for file in files if file.size).open() as stream:
            kind = formats.binary_format(stream.read(32))
        if kind in ("parquet", "orc"):  # Spark's scan skips what the filter rules out
            files = [replace(file, path=f"file:{file.path}") for file in files]
            return columnar(spark, kind, uri, files, request, where)
    return replace(source, data=files, where=where)


def _through_spark(
    spark: SparkSession, path: str, files: list[File], request: Request, where: str | None
) -> Source:
    root = path.rstrip("/")
    if not files[0].path.endswith(root.rpartition("/")[2]):
        table_root = re.sub(r"(/[^/]+=[^/]*)+$", "", root)
        for kind, mark in TABLE_MARKS.items():
            if spark_files.exists(spark, f"{table_root}/{mark}"):
                return table_folder(spark, kind, path, request, where)

    def open_chosen(chosen: list[File], where: str | None) -> Source:
        binary = formats.binary_format(spark_files.magic(spark, chosen[0]))
        if binary in ("parquet", "orc"):
            return columnar(spark, binary, path, chosen, request, where, len(chosen) < len(files))
        return _open_fetched(spark, shown(path), chosen, request, where)

    return narrowed(spark, files, where, open_chosen)


def _open_fetched(
    spark: SparkSession, origin: str, files: list[File], request: Request, where: str | None
) -> Source:
    heads = {}
    for file in files:
        head = spark_files.head(spark, file) if file.size > SMALL_FILE else b""
        if head and formats.is_by_lines(file, head, request):
            heads[file.path] = head

    def piece(file: File) -> Piece:
        if file.path in heads:
            return Piece(replace(file, content=heads[file.path]), head=heads[file.path])
        (row,) = spark_files.contents(spark, [file]).collect()
        return Piece(replace(file, content=bytes(row.content)))

    try:
        first = first_batch(map(piece, files), request, origin)
    except Unsplittable:
        heads.clear()
        first = first_batch(map(piece, files), request, origin)
    fetched = spark_files.Fetched(files, heads)
    return Source(origin, first, request, estimated_rows(files), fetched, where)
