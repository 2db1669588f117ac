"""libpqrelay, as an ingest program meets it once it is installed."""

import os
import re
import shlex

import pytest
from harness import SOURCE


@pytest.fixture
def installed(site):
    root = site.folder / "root"
    parts = ["install-libLTLIBRARIES", "install-pkgincludeHEADERS", "install-pkgconfigDATA"]
    site.make(*parts, f"DESTDIR={root}")
    return root


def library_folder(root):
    return next(root.rglob("libpqrelay.so")).parent


def assert_example_runs(site, root, source, flags):
    compiler, *extra = shlex.split(f"{os.getenv('CC', 'cc')} {os.getenv('CFLAGS', '')}")
    example = source / "doc/examples/ingest.c"
    site.run(*extra, "-std=c99", "-Werror", example, *flags, "-o", "ingest", program=compiler)

    site.run("create", "-q", "queue", "-s", "1M")
    env = os.environ | {"LD_LIBRARY_PATH": str(library_folder(root))}
    done = site.run("queue", program="./ingest", env=env, input=b"calm\ngale\n")
    assert done.out == "wind/1: calm\nwind/2: gale\n"
    assert site.run("cat", "-q", "queue", "-f", "site.weather").out == "calm\ngale\n"


def test_the_example_builds_against_the_installed_library_which_exports_only_its_header(
    site, installed
):
    lib = library_folder(installed)
    env = os.environ | {
        "PKG_CONFIG_PATH": str(lib / "pkgconfig"),
        "PKG_CONFIG_SYSROOT_DIR": str(installed),
    }
    flags = site.run("--cflags", "--libs", "libpqrelay", program="pkg-config", env=env).out.split()
    assert_example_runs(site, installed, SOURCE, flags)

    symbols = site.run("-D", "--defined-only", lib / "libpqrelay.so", program="nm").out
    header = next(installed.rglob("pq.h")).read_text()
    declared = set(re.findall(r"^(?:pq_status|void) (pq_\w+)\(", header, re.MULTILINE))
    assert {line.split()[-1] for line in symbols.splitlines()} == declared


def test_a_program_linked_against_release_1_runs_on_this_library(site, installed, release_1):
    flags = [f"-I{release_1}/include", f"-L{release_1}/.libs", "-lpqrelay"]
    assert_example_runs(site, installed, release_1, flags)
