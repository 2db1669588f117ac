import os
import shutil
import tempfile
from pathlib import Path

import pytest
from buckets import bucket, minio, new_proxy, proxy  # noqa: F401
from harness import Site
from releases import build_release


def pytest_runtest_setup(item):
    if any(word in item.nodeid for word in os.environ.get("PQRELAY_TEST_SKIP", "").split()):
        pytest.skip("named in PQRELAY_TEST_SKIP")


@pytest.fixture
def site(request):
    """As an indirect parameter, it takes the folder to work in."""
    base = getattr(request, "param", None)
    made = Site(Path(tempfile.mkdtemp(prefix="pqrelay-test-", dir=base)))
    try:
        yield made
    finally:
        try:
            made.close()
        finally:
            shutil.rmtree(made.folder, ignore_errors=True)


@pytest.fixture(scope="session")
def release_1():
    """The folder in which release 1 is built."""
    return build_release("14c050c27bab482816539e9536b65d8ddfb27463")
