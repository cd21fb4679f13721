"""Finding an input's files, and cutting them into pieces of work."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import PurePath
from urllib.parse import unquote

import pyarrow as pa

from ndcg_spark.errors import InputError, printable, without_credentials

TABLE_PREFIX = "table:"
OPENING_COST = 100_000  # opening a file takes about as long as reading this many bytes
# What a folder holds if a log says which of its files are the rows.
TABLE_MARKS = {"delta": "_delta_log", "hudi": ".hoodie", "iceberg": "metadata/*.metadata.json"}

_EXTENSIONS = r"(\.(parquet|pq|snappy|orc|csv|tsv|txt|trec|run|jsonl?|ndjson|xlsx|gz))+$"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class File:
    path: str
    size: int
    number: int = 0  # tells it from the input's other files
    partitions: tuple[tuple[str, str], ...] = ()  # from its key=value folders
    content: bytes | None = None  # where Spark fetched it for us
    given: str = ""  # the path as the user wrote it, where workers need it in full

    @cached_property
    def name(self) -> str:
        return shown(self.given or self.path)

    @cached_property
    def columns(self) -> dict[str, tuple[str, str]]:
        """The key and value of each folder, by the key in lower case. The outermost counts."""
        found: dict[str, tuple[str, str]] = {}
        for key, value in self.partitions:
            found.setdefault(key.lower(), (key, value))
        return found

    @property
    def keys(self) -> tuple[str, ...]:
        """Of its folders, in lower case, as Spark tells no others apart."""
        return tuple(key.lower() for key, _ in self.partitions)

    @property
    def expanded_size(self) -> int:
        """A guess at its size once it is unzipped."""
        return self.size * (5 if self.path.endswith(".gz") else 1)

    def open(self) -> pa.NativeFile:
        if self.content is not None:
            return pa.BufferReader(self.content)
        try:
            return pa.OSFile(self.path)
        except FileNotFoundError:
            raise InputError(
                f"{self.name}: the driver listed this file, but a worker cannot find it.\n"
                "Put it where every executor can read it, such as hdfs:// or s3a://, "
                "or use --engine local."
            ) from None
        except OSError as error:
            raise InputError(f"{self.name}: cannot be opened ({error}).") from None


@dataclass(frozen=True)
class Piece:
    """The lines or row groups that start within a range of a file's bytes."""

    file: File
    start: int = 0
    stop: int | None = None  # None reads to the end
    head: bytes | None = None  # the file's first lines, where `file` holds only this piece's

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.stop is None and self.head is None


def shown(path: str) -> str:
    return printable(without_credentials(path))


def local_path(path: str) -> str | None:
    """The path on this machine's file system, or None for a table or another kind of URI."""
    if path.startswith("file:") and without_credentials(path) == path:
        return re.sub(r"^file:(//(localhost)?)?", "", path)
    remote = path.startswith(TABLE_PREFIX) or re.match(r"[A-Za-z][\w+.-]+:/", path)
    return None if remote and not os.path.exists(path) else os.path.expanduser(path)


def absolute(path: str) -> str:
    """For another process. After a link, `..` does not lead back to where the link stands."""
    head, dots, tail = f"{path}/".rpartition("/../")
    return os.path.abspath(os.path.join(os.path.realpath(head + dots), tail) if dots else path)


def split_name(argument: str) -> tuple[str, str]:
    """A system's name and its path, from `PATH` or `NAME=PATH`. A path that exists wins."""
    name, equals, path = argument.partition("=")
    if equals and name and not re.search(r"[/:]", name) and not _matches(argument):
        return name, path
    if argument.startswith(TABLE_PREFIX):
        return argument.rpartition(".")[2].removeprefix(TABLE_PREFIX), argument
    parts = without_credentials(argument).rstrip("/").split("/")
    if not os.path.exists(argument):
        parts = [part for part in parts if not glob.has_magic(part)]
    last = parts[-1] if parts and parts[-1] not in ("", ".", "..") else "results"
    return re.sub(_EXTENSIONS, "", last, flags=re.IGNORECASE) or last, argument


def is_hidden(name: str) -> bool:
    """Bookkeeping that is not data, such as _SUCCESS, .crc files and Excel's lock files."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def table_format(path: str) -> str | None:
    """The Spark format of a folder whose log, not its listing, says which files hold its rows."""
    folder = os.path.abspath(path)
    while os.path.isdir(folder):
        for kind, mark in (TABLE_MARKS | {"parquet": "_spark_metadata"}).items():
            if glob.glob(os.path.join(glob.escape(folder), mark)):
                return kind
        if "=" not in os.path.basename(folder):
            break
        folder = os.path.dirname(folder)
    return None


def partitions_in(folders: Sequence[str]) -> tuple[tuple[str, str], ...]:
    pairs = [folder.partition("=")[::2] for folder in folders if "=" in folder]
    return tuple((unquote(k), "" if v == _NULL_PARTITION else unquote(v)) for k, v in pairs)


def laid_out_alike(files: Sequence[File]) -> bool:
    """Whether the files all lie under the same keys, or under none."""
    return len({file.keys for file in files}) == 1


def list_files(path: str) -> list[File]:
    """The data files at a local path, which may be a folder or a glob."""
    matches = _matches(path)
    if not matches:
        raise InputError(f"{shown(path)}: there is no such file or folder. Check the path.")
    try:
        found = dict(entry for match in matches for entry in _walk(*match))
        return [
            File(name, os.path.getsize(name), number, partitions_in(folders))
            for number, (name, folders) in enumerate(found.items())
        ]
    except OSError as error:
        raise InputError(f"{shown(str(error.filename))}: {error.strerror}.") from None


def share_out(files: Sequence[File], tasks: int, split: bool) -> list[list[Piece]]:
    """Deal the files' bytes, in order, into at most `tasks` nearly equal shares."""
    share = -(-sum(file.size + OPENING_COST for file in files) // tasks)
    shares: list[list[Piece]] = [[]]
    room = share
    for file in files:
        start = 0
        while split and len(shares) < tasks and file.size - start > room + share // 16:
            shares[-1].append(Piece(file, start, start + room))
            shares.append([])
            start, room = start + room, share
        shares[-1].append(Piece(file, start))
        room -= file.size - start + OPENING_COST
        if room <= share // 16 and len(shares) < tasks:
            shares.append([])
            room = share + max(room, -share // 2)
    return [pieces for pieces in shares if pieces]


def _matches(path: str) -> list[tuple[str, tuple[str, ...]]]:
    """Each match, with its parts from the first wildcard on, which may be key=value folders."""
    if os.path.exists(path):
        return [(path, ())]
    if "\0" in path:
        return []
    fixed = len(list(takewhile(lambda part: not glob.has_magic(part), PurePath(path).parts)))
    found = [(m, PurePath(m).parts[fixed:]) for m in sorted(glob.glob(path, recursive=True))]
    return [(match, parts) for match, parts in found if not any(map(is_hidden, parts))]


def _walk(path: str, folders: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    if os.path.isfile(path):
        yield path, folders[:-1]
    elif os.path.isdir(path):
        for name in sorted(os.listdir(path)):
            if not is_hidden(name):
                yield from _walk(os.path.join(path, name), (*folders, name))
    else:
        raise InputError(f"{shown(path)} is a pipe or a broken link. Save it as a file first.")
