"""What every reader shares: choosing the columns to read, and labelling its batches."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from ndcg_spark.errors import InputError
from ndcg_spark.inputs.batch import Batch, Request
from ndcg_spark.inputs.files import Piece
from ndcg_spark.inputs.memory import row_order
from ndcg_spark.inputs.roles import Roles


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
        for key, _ in self.piece.file.partitions:
            schema = schema if key in own else schema.append(pa.field(key, pa.string()))
        roles = self.request.roles(schema, self.origin, named_by_us)
        return roles, [i for i, name in enumerate(own) if self.request.wants(name, roles)] or [0]

    def batch(
        self,
        table: pa.RecordBatch | pa.Table,
        roles: Roles,
        position: int,
        locate: Callable[[int], str] | None = None,
    ) -> Batch:
        names, size = table.schema.names, table.num_rows
        columns = [c if isinstance(c, pa.Array) else _in_one(c) for c in table.columns]
        for key, value in self.piece.file.partitions:
            if key not in names and self.request.wants(key, roles):
                names, columns = [*names, key], [*columns, pa.repeat(value, size)]
        order = partial(row_order, self.piece.file.number, position, size)
        rows = pa.RecordBatch.from_arrays(columns, names)
        constants = tuple(key for key, _ in self.piece.file.partitions)
        shadowed = tuple(key for key in constants if key in table.schema.names)
        return Batch(
            rows, roles, self.origin, order, locate, self.mark, constants, self.layout, shadowed
        )

    def too_large(self, kind: str, limit: int) -> InputError:
        return InputError(
            f"{self.origin}: {kind} is read whole, so it may hold at most {limit // 2**20} MB.\n"
            "Save it as Parquet, CSV or JSON Lines, which have no limit."
        )


def _in_one(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
