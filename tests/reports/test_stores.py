"""Reading a report folder's files."""

import threading
from pathlib import Path

import pytest

from ndcg_spark.engines.filesystems import LocalFiles
from ndcg_spark.reports.stores import FileStore

VERSION_1 = Path(__file__).with_name("format_v1")


@pytest.mark.parametrize(
    "read", [FileStore.read, lambda *where: list(FileStore.batches(*where))], ids=["all", "parts"]
)
def test_no_other_thread_is_left_holding_a_file(read):
    """One that lets go while Python exits aborts the process, and so fails a gate that passed."""
    released_by = []

    class Content(bytes):
        def __del__(self):
            released_by.append(threading.current_thread())

    class Watched(LocalFiles):
        def read(self, path):
            return Content(super().read(path))

    store = FileStore(str(VERSION_1), Watched())
    for _ in range(300):
        read(store, "summary/evaluation_id=2027-01-02")
    assert released_by == [threading.current_thread()] * 300
