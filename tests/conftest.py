import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "agg"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each of the workers has a core
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--data", type=Path, help="a folder of the public records that tests/selection/test_real_records.py names"
    )


@pytest.fixture
def data_folder(request):
    folder = request.config.getoption("--data")
    if folder is None:
        pytest.skip("needs public records that are not shipped: pass --data=FOLDER")
    return folder


@pytest.fixture
def read(data_folder):
    return lambda name, **options: pd.read_csv(data_folder / f"{name}.csv", **options)
