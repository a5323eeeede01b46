"""Clocks and scales shared by the benchmarks."""

import fnmatch
import platform
import statistics
import time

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


def matches(name, patterns):
    """Return whether a name fits any of some shell patterns."""
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def machine():
    """Describe the processor and the BLAS."""
    pools = {(p.get("architecture"), p["num_threads"]) for p in threadpool_info() if p["user_api"] == "blas"}
    return f"{platform.machine()}, BLAS " + ", ".join(f"{name} x{threads}" for name, threads in pools)
