import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and scenes beside the checkout. Users lack it; CI must not."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def torch():
    """For tests of the `train` extra."""
    if os.environ.get("CI"):
        return __import__("torch")
    return pytest.importorskip("torch")
