"""Where a key=value folder and a file both give a column."""

import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ndcg_spark import InputError, evaluate
from tests.inputs.samples import FORMATS, JUDGMENTS, RESULTS, by_query

KINDS = ["csv", "jsonl", "records.json", "parquet", "orc", "xlsx"]


def slices_of(path):
    return list(evaluate({"all": path}, slice_by="site").slices["slice_value"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("stored", [{}, {"site": "de"}, {"Site": "de"}])
def test_a_folder_gives_its_column_whether_or_not_the_file_has_a_copy(kind, stored, write):
    write("r/site=de/part", FORMATS[kind]([{"query": "a", "score": 1, "grade": 1} | stored]))
    assert slices_of("r") == ["de"]


@pytest.mark.parametrize(
    ("folder", "stored"),
    [
        ("007", [7, None]),
        ("1", ["1", "1.0"]),
        ("True", [True, True]),
        ("2027-01-02 00:00:00.000000", [datetime.datetime(2027, 1, 2)] * 2),
    ],
)
def test_a_copy_may_be_spelled_in_another_way(folder, stored, tmp_path):
    (tmp_path / f"site={folder}").mkdir()
    rows = pa.table({"query": ["a", "b"], "score": [1, 1], "grade": [1, 1], "site": stored})
    pq.write_table(rows, tmp_path / f"site={folder}/part")
    assert slices_of(tmp_path) == [folder]


@pytest.mark.parametrize("kind", KINDS)
def test_one_row_that_differs_is_refused_if_the_column_is_used(kind, write):
    rows = [{"query": f"q{n}", "score": 1, "grade": 1, "site": "de"} for n in range(1500)]
    write("r/site=de/a", FORMATS[kind](rows[:1]))
    write("r/site=de/b", FORMATS[kind]([*rows[1:-1], rows[-1] | {"site": "fr"}]))
    assert evaluate("r").summary["query_count"][0] == 1500
    with pytest.raises(InputError, match=r'b: its folder says that "site" is "de", .* has "fr"'):
        slices_of("r")


@pytest.mark.parametrize("folder", ["query=title", "document=full", "rank=8", "score=bm25"])
def test_a_folder_does_not_replace_a_field_of_a_file_with_no_header(folder, write):
    judgments = write("qrels", FORMATS["trec"](JUDGMENTS))
    write(f"r/{folder}/run", FORMATS["trec"](RESULTS))
    alone = evaluate(write("run", FORMATS["trec"](RESULTS)), judgments)
    assert by_query(evaluate("r", judgments)) == by_query(alone)
