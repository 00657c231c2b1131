"""Fixtures that all tests share."""

import os
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    """Test processes run side by side, and their thread pools would fight."""
    import scipy.linalg  # noqa: F401  (loads its own BLAS)

    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def data_folder():
    """Public data sets, which may not be redistributed. Tests that read them skip without."""
    folder = Path(os.environ.get("PROBCOST_DATA", ""))
    if not (folder / "snelson.csv").is_file():
        pytest.skip("set PROBCOST_DATA to the folder of public data sets")
    return folder
