"""Spark's objections that are really about the input, worded as ours."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.errors import AnalysisException, ParseException

from ndcg_spark.errors import InputError, printable, without_credentials


@contextmanager
def refusals(origin: str) -> Iterator[None]:
    """Spark's objections to a table or a filter are bad input too."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.ERROR))  # PySpark 4 logs each one, with a JVM stack trace
    try:
        yield
    except (AnalysisException, ParseException) as error:
        cause = re.split(r"\n|;| SQLSTATE", str(error).strip())[0]
        raise InputError(f"{origin}: {printable(without_credentials(cause))[:400]}") from None
    finally:
        logging.disable(before)


@contextmanager
def failed_casts() -> Iterator[None]:
    """A filter that compares text with a number fails only once Spark meets such a row."""
    try:
        yield
    except Exception as error:
        if not (cause := re.search(r"\[CAST_INVALID_INPUT\] (.*?) because", str(error))):
            raise
        raise InputError(
            f"Spark could not apply a filter or a cast: {printable(cause[1])[:200]}.\n"
            "Compare text with text in quotes, as in --where \"query = '7'\"."
        ) from None
