"""Time a process that fits a model and makes its summary, with an empty compile cache and with a full one."""

import compileall
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FIT = """
import numpy as np, ssmikf
rng = np.random.default_rng(0)
u = rng.standard_normal(500)
y = np.convolve(u, 0.8 ** np.arange(50))[:500] + rng.standard_normal(500)
str(ssmikf.FIR(y, u{}).fit().summary())
"""
JOBS = {"no settings": FIT.format(""), "told": FIT.format(", 50, kernel='tc', noise='white'")}
IMPORTS = "import numba, xarray, statsmodels.tsa.statespace.mlemodel\n"
# What they put off until their first use: numba's typing tables, and xarray's import of Dask if that is installed.
USE = "numba.core.registry.cpu_target.target_context.refresh(); xarray.Dataset({'g': ('lag', [1.0])}, {'lag': [0]})"


def run(code, cache):
    """Return the seconds from launch until the code has finished, by the clock and by the CPU."""
    start = time.time()
    command = [sys.executable, "-c", f"{code}\nimport time\nprint(time.time(), time.process_time())"]
    printed = subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True, capture_output=True)
    end, used = map(float, printed.stdout.split()[-2:])
    return end - start, used


def report(name, code, cache, repeats):
    clock, used = np.median([run(code, cache) for _ in range(repeats)], axis=0)
    print(f"{name:28}{clock:8.2f}{used:8.2f}", flush=True)


def main():
    compileall.compile_dir(Path(importlib.util.find_spec("ssmikf").origin).parent, quiet=1)  # as installing does
    print(f"{'':28}{'clock':>8}{'CPU':>8}")
    for name, code in JOBS.items():
        with tempfile.TemporaryDirectory() as cache:
            report(f"{name}, first run", code, cache, 1)
            report(f"{name}, later runs", code, cache, 3)
    report("dependencies, imported", IMPORTS, "", 3)
    report("dependencies, used once", IMPORTS + USE, "", 3)


if __name__ == "__main__":
    main()
