"""Clocks and scales shared by the benchmarks."""

import platform
import statistics
import time
import tracemalloc

import scipy.linalg  # noqa: F401  (it loads the BLAS that is described)
from threadpoolctl import threadpool_info


def seconds(job, budget=1.0):
    """Return the median time of `job`, repeated for about `budget` seconds, and its last result."""
    times = []
    while sum(times) < budget:
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def peak_megabytes(job):
    """Return the most memory that `job` held at once, NumPy's and numba's arrays included."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def machine():
    """Describe the processor and the BLAS."""
    pools = {(p.get("architecture"), p["num_threads"]) for p in threadpool_info() if p["user_api"] == "blas"}
    return f"{platform.machine()}, BLAS " + ", ".join(f"{name} x{threads}" for name, threads in pools)
