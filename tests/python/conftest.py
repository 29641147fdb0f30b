import os

import pytest
import torch


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keeps the tests from the user's tuning, and from the user's kernels unless a cache is named."""
    os.environ.setdefault("KUKRI_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
    os.environ["KUKRI_TUNING_DIR"] = str(tmp_path_factory.mktemp("tuning"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
