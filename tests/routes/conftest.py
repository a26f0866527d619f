import pytest

from support import needs


@pytest.fixture(autouse=True)
def _c_compiler():
    needs.program("cc", "gcc")


@pytest.fixture(scope="session")
def _cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def warm(_cache, home, monkeypatch):
    """Share compiled models between the tests that do not look at compiling."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(_cache))
