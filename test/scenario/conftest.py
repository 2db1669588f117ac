import shutil
import tempfile
from pathlib import Path

import pytest
from harness import Site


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
