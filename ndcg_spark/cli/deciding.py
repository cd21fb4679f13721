"""`compare` and `gate`."""

import sys
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ndcg_spark.api import gate as rules
from ndcg_spark.api.compare import plan_comparison, run_comparison
from ndcg_spark.api.guard import check_paired
from ndcg_spark.api.scanning import open_evaluation
from ndcg_spark.cli.output import Output, print_view, progress
from ndcg_spark.cli.scoring import print_comparisons, say_unpaired
from ndcg_spark.core import parsing
from ndcg_spark.errors import printable
from ndcg_spark.reports.wording import figure, metric_at

GATE_FAILED = 3


def compare(given: Mapping[str, Any]) -> None:
    output = Output.parse(given)
    engine, evaluation = open_evaluation(given)
    plan = plan_comparison(evaluation, given)
    with progress("Comparing", engine.spark):
        table, results = run_comparison(engine, plan)
    check_paired(table, results, parsing.switch("common_queries", given.get("common_queries")))
    rows = table.to_pylist()
    output.say(f"Evaluation {evaluation.id}, less the baseline in {plan.other.id}")
    if output.is_table:
        print_comparisons(rows, output.digits)
    else:
        output.data(rows)
    say_unpaired((row["unpaired_count"] for row in rows), output)
    if alone := plan.uncompared:
        output.say(f"Not compared, for want of a match in {plan.other.id}: {'; '.join(alone)}.")


def gate(given: Mapping[str, Any]) -> None:
    output = Output.parse(given)
    rules.limits_of(given)
    engine, evaluation = open_evaluation(given)
    with progress("Checking", engine.spark):
        verdicts = rules.gate(engine, evaluation, given)
    if output.is_table:
        view = [["", "System", "Convention", "Metric", "Slice", "Measure", "Figure", "Rule"]]
        for v in verdicts:
            view.append(
                [
                    "excused" if v.figure is None else "pass" if v.passed else "FAIL",
                    printable(v.system_name),
                    v.convention,
                    metric_at(v.metric, v.k),
                    printable(v.slice or "all"),
                    printable(v.measure),
                    _figure(v, output.digits),
                    f"{parsing.flag(v.rule)} {v.limit:.15g}",
                ]
            )
        print_view(view, fold=["System", "Convention", "Metric", "Slice"])
    else:
        output.data([asdict(verdict) for verdict in verdicts])
    say_unpaired((verdict.unpaired_count or 0 for verdict in verdicts), output)
    passed = all(verdict.passed for verdict in verdicts)
    output.say(f"Evaluation {evaluation.id} {'passed' if passed else 'failed'} the gate.")
    if not passed:
        sys.exit(GATE_FAILED)


def _figure(verdict: rules.Verdict, digits: int) -> str:
    """With as many decimals as it takes for a failure not to look like its limit."""
    while not verdict.passed and figure(verdict.figure, digits) == figure(verdict.limit, digits):
        digits += 1
    return figure(verdict.figure, digits)
