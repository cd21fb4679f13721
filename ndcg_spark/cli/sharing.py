"""`report` and `export`."""

from collections.abc import Mapping
from typing import Any

from ndcg_spark.api.export import export_table
from ndcg_spark.api.scanning import open_evaluation
from ndcg_spark.cli.output import progress
from ndcg_spark.errors import printable


def report(given: Mapping[str, Any]) -> None:
    from ndcg_spark.api import page  # `export` has no need of the charting library

    path = page.page_path(given.get("html"))
    engine, evaluation = open_evaluation(given)
    with progress("Reporting", engine.spark):
        page.write_report(page.findings_of(engine, evaluation, given), path)
    print(printable(f"Wrote the report of evaluation {evaluation.id} to {path}"))


def export(given: Mapping[str, Any]) -> None:
    _, evaluation = open_evaluation(given, scans=False)
    with progress("Exporting"):
        count = export_table(evaluation, given.get("table"), given.get("to"))
    rows = "1 row" if count == 1 else f"{count:,} rows"
    print(printable(f"Wrote {rows} of evaluation {evaluation.id} to {given['to']}"))
