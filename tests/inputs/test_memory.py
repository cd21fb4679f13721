"""Inputs that a Python caller already holds."""

import subprocess
import sys
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ndcg_spark import evaluate, ndcg
from tests.inputs.samples import (
    EXPECTED,
    FORMATS,
    GRADES,
    JUDGMENTS,
    RESULTS,
    RUN,
    expected_of,
    ndcg_of,
    refusal,
    scored,
)

FRAME, TABLE = pd.DataFrame(RESULTS), pa.Table.from_pylist(RESULTS)
HITS = {q: [{"doc": d, "score": s} for d, s in reversed(found.items())] for q, found in RUN.items()}
FORMS = {
    "pandas": FRAME,
    "categoricals": FRAME.astype("category"),
    "nullable types": FRAME.convert_dtypes(),
    "objects": FRAME.astype(object),
    "mixed objects": FRAME.assign(
        doc=pd.Series([int(d) if d[0] in "79" else d for d in FRAME["doc"]], dtype=object),
        score=pd.Series([str(s) if s > 2 else s for s in FRAME["score"]], dtype=object),
    ),
    "bytes": FRAME.assign(doc=[doc.encode() for doc in FRAME["doc"]]),
    "decimals": FRAME.assign(score=[Decimal(score) for score in FRAME["score"]]),
    "an index": FRAME.set_index(["query", "doc"]),
    "repeated index names": FRAME.set_index([FRAME.index, FRAME.index]).rename_axis(["n", "n"]),
    "undecodable names": FRAME.assign(z=1).set_axis(
        pd.Index([*FRAME, "\udcff"], dtype=object), axis=1
    ),
    "a shuffled index": FRAME.sample(frac=1, random_state=0),
    "columns to ignore": FRAME.assign(
        vector=[np.ones(3)] * len(FRAME),
        meta=[{"a": object()}] * len(FRAME),
        z=1j,
        tags=[{1}] * len(FRAME),
    ),
    "lists in cells": pd.DataFrame(
        {"user": list(RUN), "top": [list(d) for d in RUN.values()], "age": 30}
    ),
    "records in cells": pd.DataFrame({"user": [*HITS, "idle"], "hits": [*HITS.values(), None]}),
    "Arrow": TABLE,
    "Arrow in chunks": pa.concat_tables([TABLE[:3], TABLE[3:3], TABLE[3:]]),
    "an Arrow batch": TABLE.to_batches()[0],
    "large strings": TABLE.cast(
        pa.schema({"query": pa.large_string(), "doc": pa.binary(), "score": pa.float32()})
    ),
    "records": RESULTS,
    "columns": TABLE.to_pydict(),
    "columns by row": FRAME.to_dict(),
    "scores": RUN,
    "NumPy scores": {q: {d: np.float32(s) for d, s in found.items()} for q, found in RUN.items()},
    "lists": {query: list(found) for query, found in RUN.items()},
    "NumPy lists": {query: np.array(list(found)) for query, found in RUN.items()},
    "pairs": {query: list(found.items())[::-1] for query, found in RUN.items()},
    "hits": HITS,
}


@pytest.mark.parametrize("form", FORMS)
def test_results_in_any_form(form):
    assert scored(FORMS[form], GRADES) == EXPECTED


def test_every_form_can_be_a_named_system():
    summary = evaluate(FORMS, JUDGMENTS).summary
    mean = np.mean(list(expected_of(RUN, GRADES).values()))
    assert list(summary["system_name"]) == list(FORMS)
    assert list(summary["macro_mean"]) == pytest.approx([mean] * len(FORMS))


def test_columns_are_not_taken_for_queries():
    assert scored(TABLE.to_pydict(), pa.Table.from_pylist(JUDGMENTS).to_pydict()) == EXPECTED


def test_a_dict_of_columns_may_use_its_own_names():
    results, columns = {"term": ["a", "a"], "sku": ["x", "y"]}, {"query": "term", "document": "sku"}
    assert scored(results, {"a": ["y"]}, column=columns) == pytest.approx({"a": ndcg_of([0, 1])})


def test_queries_may_be_a_dict_of_columns_with_no_weight():
    lists, queries = {"a": ["x"], "b": ["x"]}, {"query": ["a"], "locale": ["de"]}
    report = evaluate(lists, lists, queries=queries, slice_by="locale")
    assert report.query_slices.values.tolist() == [["a", "locale", "de"]]


def test_a_series_by_query_holds_weights_and_not_ids():
    weights = pd.Series([3, 2], pd.Index([1, 2], name="query"), name="weight")
    lists = {query: ["x"] for query in (1, 2, 3)}
    rows = evaluate(lists, lists, queries=weights).per_query
    assert dict(zip(rows["query_id"], rows["weight"], strict=True)) == {"1": 3, "2": 2}


def test_a_series_of_queries_may_mix_types():
    lists = {query: ["x"] for query in (1, 2, 3)}
    assert scored(lists, lists, queries=pd.Series(["1", 2])) == {"1": 1, "2": 1}


def test_anything_that_offers_an_arrow_stream():
    assert scored(duckdb.from_arrow(TABLE), GRADES) == EXPECTED


def test_records_and_dicts_may_use_their_own_names():
    rows = [{"question": "a", "chunk": "x"}, {"question": "a", "chunk": "y"}]
    columns = {"query": "question", "document": "chunk", "weight": "asked"}
    report = evaluate(rows, {"a": {"y"}}, queries={"a": {"asked": 4}}, column=columns)
    assert report.per_query[["ndcg", "weight"]].values.tolist() == [
        [pytest.approx(ndcg_of([0, 1])), 4]
    ]


@pytest.mark.parametrize(
    "ids", [[7, 8], [7.0, 8.0], pd.array([7, 8], "UInt8"), pa.array([Decimal("7.00"), Decimal(8)])]
)
def test_whole_numbers_match_their_digits(ids):
    results = pa.table({"query": [1, 1], "doc": pa.array(ids)})
    assert scored(results, {"1": {"8": 1}}) == pytest.approx({"1": ndcg_of([0, 1])})


@pytest.mark.parametrize("dtype", ["Int64", "float64", "object", "boolean", "category"])
def test_a_missing_grade_is_unjudged(dtype):
    frame = pd.DataFrame({"query": "a", "grade": pd.Series([None, 1], dtype="Int64").astype(dtype)})
    row = evaluate(frame).per_query.iloc[0]
    assert (row["ndcg"], row["judged_share"]) == pytest.approx((ndcg_of([0, 1]), 0.5))


def test_judgments_may_be_a_column_of_sets(engine):
    judgments = pd.DataFrame({"query": ["a"], "docs": [{"y", "z"}]})
    found = scored({"a": ["x", "y", "z"]}, judgments, grades="all=1", engine=engine)
    assert found == pytest.approx({"a": ndcg_of([0, 1, 1])})


def test_a_query_with_an_empty_list_scores_nothing():
    assert scored({"a": [], "b": ["x"]}, {"a": ["x"], "b": ["x"]}) == {"a": 0, "b": 1}


@pytest.mark.parametrize(
    ("results", "words"),
    [
        ({"7": {"x", "y"}}, "a set has no order"),
        (pd.DataFrame({"query": ["7"], "docs": [{"x", "y"}]}), "a set has no order"),
        ([{"query": "7", "docs": {"x", "y"}}], "a set has no order"),
        ([{"query": "7", "docs": ["x"]}, {"query": "8", "Docs": {"x"}}], "a set has no order"),
        ({"query": ["7"], "doc": [{"x", "y"}]}, "a set has no order"),
        (pd.DataFrame({"query": ["7"], 0: [{"x", "y"}]}), "a set has no order"),
        ({"7": ["x"], "007": {"x": 1}}, 'query "007": cannot read'),
        ({"7": {"x": None}}, 'query "7", document "x": score is empty'),
        ({"7": {"x": float("nan")}}, "NaN"),
        ({"7": {"x": "high"}}, '"high" is not a number'),
        ({"7": ["x", None]}, "is empty"),
        (pd.DataFrame({"query": ["7"], "doc": [2.0**60]}), "lost digits"),
        (pd.DataFrame({"query": ["7"], "doc": ["x"], "score": [2**60]}), "too large"),
        (pd.DataFrame({"query": ["7"], "doc": ["x"], "score": [pd.Timestamp(0)]}), "has the type"),
        (
            pd.DataFrame({"query": ["7"], "sku": ["x"], "vector": [np.ones(2)]}),
            "no document column",
        ),
        (pd.DataFrame({"query": ["7"], "docs": [[]]}), "is empty"),
        (FRAME.set_index(["query", "query"]), "could each be the query"),
        (FRAME[:0], "is empty"),
        (FRAME["score"], "cannot read a Series"),
        ({"7": np.array("x")}, 'query "7": cannot read'),
        ({"query": np.array("7"), "doc": np.array("x")}, "cannot read"),
        ({}, "is empty"),
        (42, "cannot read a int"),
    ],
)
def test_what_cannot_be_read(results, words):
    assert words in refusal(results, GRADES)


def test_the_callers_frame_is_left_as_it_was():
    frame = FORMS["an index"].copy()
    evaluate(frame, GRADES)
    pd.testing.assert_frame_equal(frame, FORMS["an index"])


def test_nothing_in_process_imports_pyspark(write):
    paths = [write(kind, save(RESULTS)) for kind, save in FORMATS.items()]
    code = (
        "import sys, pandas, ndcg_spark\n"
        f"systems = {{path: path for path in {paths}}} | {{'frame': pandas.DataFrame({RESULTS})}}\n"
        f"report = ndcg_spark.evaluate(systems, {GRADES}, output='out')\n"
        "print(len(report.summary), 'pyspark' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == f"{len(paths) + 1} False\n", done.stderr


@pytest.mark.parametrize("missing", [None, pd.NA, pd.NaT, np.datetime64("NaT")], ids=repr)
def test_every_missing_value_is_read_as_none(missing):
    lists = {"a": ["x"], "b": ["x"]}
    assert "document is empty" in refusal({"a": ["x", missing]}, lists)
    assert "document is empty" in refusal(lists, {"a": {missing: 1}})
    assert "query is empty" in refusal({missing: ["x"]}, lists)
    assert "query is empty" in refusal(lists, lists, queries=["a", missing])
    rows = [{"query": "a", "docs": ["x"]}, {"query": "b", "docs": missing}]
    assert scored(rows, lists) == {"a": 1, "b": 0}
    found = scored({"a": ["x", "y"]}, {"a": {"x": missing, "y": True}})
    assert found == pytest.approx({"a": ndcg_of([0, 1])})
    assert ndcg([missing, 1]) == pytest.approx(ndcg_of([0, 1]))


def test_an_array_of_no_dimensions_is_one_value():
    rows = [{"query": "a", "grade": np.array(n), "score": np.array(-n / 2)} for n in (1, 0)]
    for results in (rows, pd.DataFrame(rows)):
        assert scored(results, k=np.array(2)) == pytest.approx({"a": ndcg_of([0, 1])})
    assert "queries: cannot read" in refusal(rows, queries=np.array(7))


def test_a_systems_name_may_be_undecodable():
    assert list(evaluate({"run\udcff": FRAME}, GRADES).summary["system_name"]) == ["run?"]


@pytest.mark.parametrize("large", [2**53, -(2**53) - 1, 2**70])
def test_integers_that_would_tie_as_doubles_are_refused(large, write):
    scores = {"x": large + 1, "y": large}
    rows = [{"query": "7", "doc": doc, "score": score} for doc, score in scores.items()]
    files = [write(kind, FORMATS[kind](rows)) for kind in ("csv", "jsonl", "json")]
    decimals = TABLE[:1].set_column(2, "score", pa.array([Decimal(large)], pa.decimal128(38, 2)))
    mixed = {"7": scores | {"z": 0.5}}
    for results in (mixed, rows, pd.DataFrame(rows), decimals, *files):
        assert "too large to tell" in refusal(results, GRADES)


@pytest.mark.parametrize("scores", [(2**53 - 1, 2**53 - 2), (1e300, 1), (2.0**53, 1)])
def test_large_scores_that_doubles_hold_keep_their_order(scores):
    found = scored({"a": dict(zip("xy", scores, strict=True))}, {"a": ["y"]})
    assert found == pytest.approx({"a": ndcg_of([0, 1])})
    assert ndcg([0, 1], scores=scores) == pytest.approx(ndcg_of([0, 1]))
