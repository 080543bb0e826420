"""The fixture that runs watched jobs."""

import pytest
from watched import Watched


@pytest.fixture
def job(tmp_path):
    watched = Watched(tmp_path)
    yield watched
    watched.close()
