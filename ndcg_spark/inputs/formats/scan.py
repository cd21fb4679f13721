"""What every reader shares: choosing the columns to read, and labelling its batches."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from ndcg_spark.errors import InputError, quoted
from ndcg_spark.inputs.batch import Batch, Request
from ndcg_spark.inputs.files import File, Piece
from ndcg_spark.inputs.memory import row_order
from ndcg_spark.inputs.roles import Roles

LOOKED_AT = 1000  # rows


@dataclass
class Scan:
    """One piece being read."""

    piece: Piece
    request: Request
    decimal: str | None = None  # the mark that the file proves, or "unknown" where it may be either
    layout: str = ""

    @property
    def origin(self) -> str:
        return self.piece.file.name

    @property
    def mark(self) -> str | None:
        """--decimal serves all of a job's files, so it settles only those that leave a doubt."""
        proved = self.decimal in ("point", "comma")
        return self.decimal if proved else self.request.options.decimal or self.decimal

    def choose(self, schema: pa.Schema, named_by_us: bool = False) -> tuple[Roles, list[int]]:
        """The file's roles, and the numbers of the columns to read."""
        own = schema.names
        if folders := self.piece.file.columns:
            fields = [field for field in schema if field.name.lower() not in folders]
            schema = pa.schema(fields + [pa.field(key, pa.string()) for key, _ in folders.values()])
        roles = self.request.roles(schema, self.origin, named_by_us)
        return roles, [i for i, name in enumerate(own) if self.request.wants(name, roles)] or [0]

    def batch(
        self,
        table: pa.RecordBatch | pa.Table,
        roles: Roles,
        position: int,
        locate: Callable[[int], str] | None = None,
    ) -> Batch:
        file, size = self.piece.file, table.num_rows
        if self.request.first is None:
            check_copies(table, roles, file)
        names, columns = [], []
        for name, column in zip(table.schema.names, table.columns, strict=True):
            if name.lower() not in file.columns:
                names.append(name)
                columns.append(column if isinstance(column, pa.Array) else _in_one(column))
        for key, value in file.columns.values():
            if self.request.wants(key, roles):
                names.append(key)
                columns.append(pa.repeat(value, size))
        order = partial(row_order, file.number, position, size)
        rows = pa.RecordBatch.from_arrays(columns, names)
        constants = tuple(key for key, _ in file.columns.values())
        return Batch(rows, roles, self.origin, order, locate, self.mark, constants, self.layout)

    def too_large(self, kind: str, limit: int) -> InputError:
        return InputError(
            f"{self.origin}: {kind} is read whole, so it may hold at most {limit // 2**20} MB.\n"
            "Save it as Parquet, CSV or JSON Lines, which have no limit."
        )


def check_copies(first_rows: pa.RecordBatch | pa.Table, roles: Roles, file: File) -> None:
    """A folder's value replaces a stored column of its name, which should be only a copy of it."""
    used = {name.lower() for name in roles.parents} & file.columns.keys()
    for name, column in zip(first_rows.schema.names, first_rows.columns, strict=True):
        if name.lower() in used and (
            pa.types.is_nested(column.type) or len(column[:LOOKED_AT].unique()) > 1
        ):
            folder = "=".join(file.columns[name.lower()])
            raise InputError(
                f"{file.name}: its column {quoted(name)} has several values, but its folder "
                f"{quoted(folder)} gives it one.\nRename the column or the folder."
            )


def _in_one(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
