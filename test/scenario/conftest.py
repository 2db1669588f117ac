import shutil
import tempfile
from pathlib import Path

import pytest
from harness import Site


@pytest.fixture
def site():
    made = Site(Path(tempfile.mkdtemp(prefix="pqrelay-test-")))
    try:
        yield made
    finally:
        try:
            made.close()
        finally:
            shutil.rmtree(made.folder, ignore_errors=True)
