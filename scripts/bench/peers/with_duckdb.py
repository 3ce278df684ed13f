"""DuckDB grouping a log into its distinct transitions."""

import time

import duckdb


def group(path: str) -> float:
    query = """
        SELECT state, action, next_state, terminated, count(*), sum(reward)
        FROM read_csv(?) GROUP BY ALL
    """
    began = time.perf_counter()
    duckdb.connect().execute(query, [path]).fetchall()
    return time.perf_counter() - began
