"""Seeded synthetic results, written once and reused."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

FILE_ROWS = 2_500_000
LOCALES = pa.array(["en-US", "en-GB", "de-DE", "fr-FR", "ja-JP", "pt-BR"])


@dataclass(frozen=True)
class Shape:
    """Lists have uneven lengths, scores come in no order, and files cut through queries."""

    rows: int
    per_query: int = 100
    shuffled: bool = False
    tied: bool = False  # about ten distinct scores
    long_ids: bool = False  # URLs for documents, sentences for queries
    number_ids: bool = False  # integers, as users and items have
    ranked: bool = False  # best first, with a rank column beside the score
    separate: bool = False  # a fifth of the rows are judged, in a table of their own
    systems: int = 1  # score columns
    described: bool = False  # with a weight and a locale
    text: str = ""  # csv or trec
    file_rows: int = FILE_ROWS
    seed: int = 0


def generate(shape: Shape, home: Path) -> Path:
    """The folder that holds `results`, and `judgments` if they are separate."""
    plain = Shape(0)
    changed = [f"{k}-{v}" for k, v in vars(shape).items() if v != getattr(plain, k)]
    folder = home / "_".join(changed)
    if not (folder / "done").exists():
        for number, table in enumerate(_files(shape)):
            if shape.separate:
                judged = np.random.default_rng(number).random(len(table)) < 0.2
                judgments = table.filter(judged).select(["query_id", "document_id", "relevance"])
                _write(judgments, folder / "judgments", number, shape.text)
                table = table.drop_columns(["relevance"])
            _write(table, folder / "results", number, shape.text)
        (folder / "done").touch()
    return folder


def _files(shape: Shape) -> Iterator[pa.Table]:
    rng = np.random.default_rng(shape.seed)
    lengths = rng.gamma(3, shape.per_query / 3, 2 * shape.rows // shape.per_query + 10)
    ends = np.cumsum(np.maximum(lengths.round().astype(np.int64), 1))
    rows = rng.permutation(shape.rows) if shape.shuffled else None
    for start in range(0, shape.rows, shape.file_rows):
        stop = min(start + shape.file_rows, shape.rows)
        row = np.arange(start, stop) if rows is None else rows[start:stop]
        query = np.searchsorted(ends, row, side="right")
        document = (query * 7_919_003 + row * 104_729) % 49_999_991  # distinct within a query
        grade = rng.choice(4, len(row), p=[0.6, 0.2, 0.13, 0.07]).astype(np.int32)
        prefixes = ("q", "d")
        if shape.long_ids:
            prefixes = (
                "waterproof hiking boots for wide feet, size ",
                "https://shop.example.com/catalogue/outdoor/footwear/products/item-",
            )
        columns = {
            "query_id": query if shape.number_ids else _ids(prefixes[0], query),
            "document_id": document if shape.number_ids else _ids(prefixes[1], document),
            "relevance": grade,
        }
        for system in range(shape.systems):
            score = grade * 0.5 + rng.normal(size=len(row))
            name = "score" if shape.systems == 1 else f"model_{system}"
            columns[name] = score.round() if shape.tied else score
        if shape.ranked:
            rank = row - np.append(0, ends)[query] + 1
            columns |= {"rank": rank.astype(np.int32), "score": rng.random(len(row)) - rank}
        if shape.described:
            columns |= {"weight": 1.0 + query % 17, "locale": LOCALES.take(query % len(LOCALES))}
        yield pa.table(columns)


def _ids(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def _write(table: pa.Table, folder: Path, number: int, text: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"part-{number:05}.{text or 'parquet'}"
    if not text:
        pq.write_table(table, path)
        return
    if text == "trec":
        query, document, value = table.columns
        zeros = pa.repeat(0, len(table))
        fields = [query, zeros, document, value]
        if folder.name == "results":
            fields[3:] = [zeros, value, pa.repeat("run", len(table))]
        table = pa.table(fields, names=list("abcdef")[: len(fields)])
    options = pyarrow.csv.WriteOptions(
        include_header=text == "csv", delimiter="," if text == "csv" else " ", quoting_style="none"
    )
    pyarrow.csv.write_csv(table, path, options)
