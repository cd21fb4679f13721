"""An opened input: where its rows are, and a first look at them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from ndcg_spark.errors import InputError, quoted
from ndcg_spark.inputs import formats
from ndcg_spark.inputs.batch import Batch, Request
from ndcg_spark.inputs.files import File, Piece
from ndcg_spark.inputs.formats import columnar
from ndcg_spark.inputs.memory import as_table, table_batches
from ndcg_spark.inputs.options import plain

BYTES_A_ROW = 12  # to guess the rows from a size, where no footer gives them


class NoRows(InputError):
    """An input is empty, or nothing passes its filter."""


@dataclass(frozen=True)
class Source:
    origin: str
    first: Batch  # with every column
    request: Request
    rows: int  # an estimate
    data: Any  # a list of files, an Arrow table, or something that only Spark can read
    where: str | None = None  # a filter that is still to be applied
    ordered: bool = False  # whether the job needs the order of its rows
    plain_files: Sequence[File] = ()  # that hold exactly the rows of a DataFrame in `data`

    def reading(self, batch_rows: int, also: Iterable[str] = (), ordered: bool = False) -> "Source":
        """Ready for a full scan of the columns that have roles, and those named in `also`."""
        no_rows = empty_batch(self.first.table.schema)
        first = replace(self.first, table=no_rows, order=None, locate=None)
        extra = frozenset(map(plain, [*also, *filter_columns(self)]))
        request = replace(self.request, batch_rows=batch_rows, first=first, also=extra)
        return replace(self, request=request, ordered=ordered)


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def open_files(files: list[File], request: Request, origin: str) -> Source:
    first = first_batch((Piece(file) for file in files), request, origin)
    return Source(origin, first, request, rows_by_footer(files), files)


def open_memory(data: Any, request: Request, origin: str) -> Source:
    table, roles = as_table(data, request, origin)
    if roles is None:
        raise empty(origin)
    first = next(table_batches(table, roles, origin, request.batch_rows))
    return Source(origin, first, request, table.num_rows, table)


def first_batch(pieces: Iterable[Piece], request: Request, origin: str) -> Batch:
    for batch in read_pieces(pieces, request):
        return batch
    raise empty(origin)


def read_pieces(pieces: Iterable[Piece], request: Request) -> Iterator[Batch]:
    for piece in pieces:
        yield from formats.read(piece, request)


def read_table(table: pa.Table, request: Request, start: int = 0) -> Iterator[Batch]:
    """Batches of an input held in memory, or of the part of it that begins at row `start`."""
    assert request.first is not None
    roles = request.first.roles
    return table_batches(table, roles, request.first.origin, request.rows_for(roles), start)


def wanted_columns(source: Source) -> list[str]:
    names = source.first.table.schema.names
    return [name for name in names if source.request.wants(name, source.first.roles)]


def filter_columns(source: Source) -> list[str]:
    """The columns whose names appear in the filter, outside its strings."""
    names = source.first.table.schema.names
    where = re.sub(r"'(\\.|[^'\\])*'|(`[^`]*`)", r" \2 ", (source.where or "").casefold())
    return [n for n in names if n and re.search(rf"(?<!\w){re.escape(n.casefold())}(?!\w)", where)]


def rows_by_footer(files: Sequence[File]) -> int:
    """An estimate for files that this process can open, scaled from the largest of them."""
    return estimated_rows(files, columnar.bytes_a_row(max(files, key=lambda file: file.size)))


def estimated_rows(files: Sequence[File], bytes_a_row: float | None = None) -> int:
    return int(sum(file.expanded_size for file in files) / (bytes_a_row or BYTES_A_ROW)) + 1


def empty(origin: str, where: str | None = None) -> NoRows:
    if where:
        return NoRows(
            f"{origin}: no row passes the filter {quoted(where)}.\nCheck its values and types."
        )
    return NoRows(f"{origin} is empty: it has no rows.\nCheck the path, or what produced it.")
