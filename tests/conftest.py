import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

import trackjax

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.register_profile("long", deadline=None, max_examples=1000, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_configure(config):
    """Gives all the tests' processes one fresh cache, so that each program compiles once."""
    if not hasattr(config, "workerinput"):
        os.environ["TRACKJAX_CACHE"] = folder = tempfile.mkdtemp()
        config.add_cleanup(lambda: shutil.rmtree(folder))
    trackjax.enable_cache()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real recordings beside the checkout."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the real recordings in ../shared/data")
    return SHARED_DATA
