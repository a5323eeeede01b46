"""Time a process that imports ssmikf and fits a model with no settings, with an empty compile cache and a full one."""

import compileall
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def run(code, cache):
    """Return the seconds from launch until the code has finished, and until Python has shut down."""
    start, environment = time.time(), os.environ | {"NUMBA_CACHE_DIR": cache}
    command = [sys.executable, "-c", f"{code}\nimport time\nprint(time.time())"]
    printed = subprocess.run(command, env=environment, check=True, capture_output=True).stdout
    return float(printed.split()[-1]) - start, time.time() - start


compileall.compile_dir(Path(importlib.util.find_spec("ssmikf").origin).parent, quiet=1)  # as installing does
fit = (Path(__file__).parents[1] / "okun.py").read_text()
bare = "import numba, xarray, statsmodels.tsa.statespace.mlemodel"
print(f"{'':20}{'result':>8}{'exit':>8}")
with tempfile.TemporaryDirectory() as cache:
    for name, code, repeats in ("first run", fit, 1), ("later runs", fit, 5), ("dependencies alone", bare, 5):
        result, end = np.median([run(code, cache) for _ in range(repeats)], axis=0)
        print(f"{name:20}{result:8.2f}{end:8.2f}")
