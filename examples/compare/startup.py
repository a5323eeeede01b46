"""Time a whole process that imports ssmikf and fits a model, with an empty compile cache and a full one."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import seconds

with tempfile.TemporaryDirectory() as cache:
    run = partial(subprocess.run, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True, capture_output=True)
    fit = [sys.executable, Path(__file__).parents[1] / "okun.py"]
    bare = [sys.executable, "-c", "import numba, xarray, statsmodels.tsa.statespace.mlemodel"]
    for name, command, budget in (("first run", fit, 1), ("later runs", fit, 10), ("dependencies alone", bare, 10)):
        print(f"{name:20}{seconds(partial(run, command), budget)[0]:6.2f} s")
