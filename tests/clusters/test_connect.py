"""Through the Spark Connect server that ships with PySpark."""

import subprocess
import sys

import pytest
from pyspark.sql import SparkSession

from ndcg_spark import InputError, evaluate
from ndcg_spark.engines import spark_inputs
from ndcg_spark.reports.stores import ConnectStore, open_store
from tests.clusters.servers import (
    CHECKOUT,
    ZIP,
    assert_published,
    dl_2019,
    environment,
    flags,
    free_port,
    serving,
)
from tests.publishing import ID, NEW, OLD, assert_clean, assert_stored_types, scoring, seen

HALF_RIGHT = "query,score,grade\na,2,1\na,1,0\nb,2,0\nb,1,1\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    port = free_port()
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.ui.enabled": "false",
    }
    command = ["spark-submit", "--master", "local[2]", *flags(settings)]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    folder = tmp_path_factory.mktemp("server")
    with serving([*command, "spark-internal"], folder, "Spark Connect server started"):
        yield f"sc://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def spark(server):
    with SparkSession.builder.remote(server).getOrCreate() as spark:
        yield spark


def test_the_zip_gives_the_dl_2019_figures(server, data, tmp_path):
    arguments = [*dl_2019(data / "trec-dl-2019"), "--output", tmp_path / "reports"]
    done = subprocess.run(
        [sys.executable, CHECKOUT / "jobs/evaluate.py", *arguments],
        cwd=tmp_path,
        env=environment() | {"SPARK_REMOTE": server, "PYTHONPATH": str(ZIP)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-5000:]
    assert_published(tmp_path / "reports")
    assert list((tmp_path / "reports/summary").glob("*/part-*")), "the server did not write it"
    assert "Traceback" not in done.stderr


def test_a_failed_publication_shows_nothing_and_a_retry_mends_it(spark, tmp_path, run):
    root, replace = tmp_path / "reports", ConnectStore.replace

    def failing(store, source, target, tag):
        if target.startswith("summary"):
            raise ConnectionAbortedError
        replace(store, source, target, tag)

    scoring(OLD, engine="local").write(root, ID)
    scoring(OLD, engine="local").write(root, "001")
    before = spark.conf.getAll
    with scoring(NEW, spark=spark, scratch=tmp_path / "scratch") as report:
        with pytest.MonkeyPatch.context() as patch, pytest.raises(RuntimeError):
            patch.setattr(ConnectStore, "replace", failing)
            report.write(root, ID)
        assert seen(root) is None
        report.write(root, ID)
    assert spark.conf.getAll == before
    assert not spark.read.parquet(f"{tmp_path}/scratch/*").count()
    assert seen(root) == NEW
    assert_clean(root, NEW)
    assert_stored_types(root)

    options = ["--baseline-id", "previous", "--engine", "spark", "--format", "json"]
    assert {row["mean_difference"] for row in run("compare", root, *options).rows} == {NEW - OLD}
    scoring(OLD, engine="local").write(root, ID)
    assert_clean(root, OLD)


@pytest.mark.parametrize("name", ["notes.txt", "_notes", ".keep"])
def test_an_overwrite_is_refused_where_it_would_delete_anothers_file(name, spark, tmp_path):
    scoring(OLD, engine="local").write(tmp_path, ID)
    store, folder = open_store(str(tmp_path), spark), f"summary/evaluation_id={ID}"
    (tmp_path / folder / "_SUCCESS").touch()
    assert not store.foreign(folder)
    (tmp_path / folder / name).touch()
    assert store.foreign(folder)


def test_a_dataframe_is_scored_and_its_faults_are_input_errors(spark):
    rows = [("a", "x", 2.0, 1), ("a", "y", 1.0, 0), ("b", "x", 2.0, 0), ("b", "y", 1.0, 1)]
    frame = spark.createDataFrame(rows, "query string, doc string, score double, grade int")
    with evaluate(frame, k=1) as report:
        assert {row.query_id: row.ndcg for row in report.per_query.collect()} == {"a": 1, "b": 0}
    table = frame.toArrow()
    for results in (frame, table):
        with pytest.raises(InputError, match="nowhere"):
            evaluate(results, spark=spark, where="nowhere = 1")
    with pytest.raises(InputError, match="no connector"):
        evaluate(table, spark=spark, output="nothing:///reports")


def test_a_file_on_the_client_alone_is_sent_if_small_and_else_refused(spark, write, monkeypatch):
    results = write("results.csv", HALF_RIGHT)
    with evaluate(results, spark=spark, k=1) as report:
        assert report.summary.first().macro_mean == 0.5
    monkeypatch.setattr(spark_inputs, "MOST_SENT", 0)
    with pytest.raises(InputError, match="driver's machine only"):
        evaluate(results, spark=spark)


def test_a_filter_on_folders_scores_no_other_folder(spark, tmp_path):
    for day, content in {"1": HALF_RIGHT, "2": "query,score,grade\na,high,1\n"}.items():
        (tmp_path / f"day={day}").mkdir()
        (tmp_path / f"day={day}" / "part.csv").write_text(content)
    with evaluate({"all": tmp_path}, where="day = '1'", spark=spark, k=1) as report:
        assert report.summary.first().macro_mean == 0.5
