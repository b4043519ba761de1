"""Rows on disk, read by several threads as a run's tables and archive are."""

import concurrent.futures
import gc
import time

import numpy as np
import pandas as pd
from pandas.testing import assert_frame_equal

from trackjax.io.runs.run_folder import RowLog


def test_threads_can_read_one_log_at_once(tmp_path):
    rows, log = pd.DataFrame(np.eye(200)).add_prefix("column_"), RowLog(tmp_path / "rows.npy")
    for _ in range(10):
        log.append(rows)

    def read(depth):
        """Python 3.11.7 fails only if the threads' stacks differ in depth."""
        return read(depth - 1) if depth else list(log)

    def let_another_thread_run(phase, info):
        time.sleep(1e-4)

    gc.callbacks.append(let_another_thread_run)
    try:
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            readings = list(pool.map(read, range(4)))
    finally:
        gc.callbacks.remove(let_another_thread_run)
    for chunks in readings:
        assert_frame_equal(pd.concat(chunks), pd.concat([rows] * 10))
