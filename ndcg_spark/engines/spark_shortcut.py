"""A DataFrame that only reads Parquet files has their rows, and workers read those far quicker."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from py4j.protocol import Py4JError

from ndcg_spark.engines.frames import column
from ndcg_spark.engines.session import is_local
from ndcg_spark.inputs.files import File, is_hidden, local_path
from ndcg_spark.inputs.source import Source, rows_by_footer

# The reader's options that choose files, and change no value in them.
_HARMLESS_OPTIONS = {"path", "paths", "basepath", "mergeschema", "recursivefilelookup"}


def with_plain_files(source: Source) -> Source:
    """Note the files, if Spark's own plan proves that it would hand over their rows unchanged."""
    frame, roles = source.data, source.first.roles
    if not is_local(frame.sparkSession) or roles.has_arrays:
        return source
    with suppress(Py4JError, OSError):
        scan = _bare_scan(frame.select(*map(column, roles.parents))._jdf.queryExecution())
        if scan is not None and (files := _files_of(scan)):
            return replace(source, rows=rows_by_footer(files), plain_files=files)
    return source


def from_plain_files(source: Source) -> Source:
    if not source.plain_files:
        return source
    return replace(source, data=source.plain_files, request=replace(source.request, exact=True))


def _bare_scan(execution: Any) -> Any:
    """The plan's scan, or None if there is an expression, a cache, a catalog table, a filter on
    more than folders, or a format built on Parquet, such as Delta.
    """
    plan = execution.sparkPlan()
    if _kind(plan) == "ProjectExec":
        if any(_kind(column) != "AttributeReference" for column in _items(plan.projectList())):
            return None
        plan = plan.child()
    if _kind(plan) != "FileSourceScanExec" or plan.tableIdentifier().isDefined():
        return None
    relation = plan.relation()
    is_plain = (
        _kind(relation.fileFormat()) == "ParquetFileFormat"
        and _kind(relation.location()) == "InMemoryFileIndex"
        and {*relation.options().keys().mkString(" ").lower().split()} <= _HARMLESS_OPTIONS
        and _apart(relation.partitionSchema().fieldNames(), relation.dataSchema().fieldNames())
    )
    return plan if is_plain else None


def _files_of(scan: Any) -> list[File]:
    """Spark lists more than it scans: summaries, and files outside the folders that it chose."""
    relation = scan.relation()
    listed = relation.location().listFiles(scan.partitionFilters(), scan.dataFilters())
    by_folder = [files for folder in _items(listed) if (files := folder.files()).nonEmpty()]
    names = [unquote(uri) for uri in relation.location().inputFiles()]
    if not all(paths := sorted(local_path(name) or "" for name in names)):
        return []
    if relation.partitionSchema().nonEmpty():
        folders = {files.head().getPath().getParent().toUri().getPath() for files in by_folder}
        paths = [path for path in paths if os.path.dirname(path) in folders]
    found = [File(path, os.path.getsize(path), number) for number, path in enumerate(paths)]
    found = [file for file in found if file.size and not is_hidden(os.path.basename(file.path))]
    return found if len(found) == sum(files.size() for files in by_folder) else []


def _apart(partitions: Any, stored: Any) -> bool:
    """Where a folder and a file both give a column, Spark takes the folder's value."""
    return not {name.lower() for name in partitions} & {name.lower() for name in stored}


def _items(java_sequence: Any) -> list[Any]:
    return [java_sequence.apply(number) for number in range(java_sequence.size())]


def _kind(java_object: Any) -> str:
    return str(java_object.getClass().getSimpleName())
