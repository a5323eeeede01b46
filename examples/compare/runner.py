"""One method on one problem's cases, in a process of its own so that its peak memory can be read."""

import importlib.util
import pickle
import re
import shutil
import statistics
import sys
import time
import warnings
from pathlib import Path

from methods import METHODS


def timed(method, case, warm):
    """Return the answers for a case, and the median seconds of one of them over about half a second."""
    times, spent = [], 0.0
    while spent < 0.5:
        start = time.perf_counter()
        answers = method.run(case)
        answers, taken = answers if isinstance(answers, list) else [answers], time.perf_counter() - start
        if warm or taken > 15:  # the first run also imports and loads compiled code
            times.append(answers[0].seconds or taken / len(answers))
            spent += taken
        warm = True
    return [(answer.estimate, answer.sd) for answer in answers], statistics.median(times)


if __name__ == "__main__":
    path, method = Path(sys.argv[1]), METHODS[int(sys.argv[2])]
    warnings.simplefilter("ignore")
    results, status, megabytes = None, Path("/proc/self/status"), float("nan")
    if importlib.util.find_spec(method.needs) or shutil.which(method.needs):
        results = [timed(method, case, k > 0) for k, case in enumerate(pickle.loads(path.read_bytes()))]
        if status.exists() and importlib.util.find_spec(method.needs):
            megabytes = int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 1024
    path.with_suffix(".out").write_bytes(pickle.dumps((results, megabytes)))
