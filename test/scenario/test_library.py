"""libpqrelay, as an ingest program meets it once it is installed."""

import os
import re
import shlex

import pytest
from harness import PATIENCE, SOURCE
from links import noise


@pytest.fixture
def installed(site):
    root = site.folder / "root"
    parts = ["install-libLTLIBRARIES", "install-pkgincludeHEADERS", "install-pkgconfigDATA"]
    site.make(*parts, f"DESTDIR={root}")
    return root


def library_folder(root):
    return next(root.rglob("libpqrelay.so")).parent


def library_env(root):
    return os.environ | {"LD_LIBRARY_PATH": str(library_folder(root))}


def build_example(site, source, name, flags):
    compiler, *extra = shlex.split(f"{os.getenv('CC', 'cc')} {os.getenv('CFLAGS', '')}")
    example = source / f"doc/examples/{name}.c"
    site.run(*extra, "-std=c99", "-Werror", example, *flags, "-o", name, program=compiler)


def assert_example_runs(site, root, source, flags):
    build_example(site, source, "ingest", flags)
    site.run("create", "-q", "queue", "-s", "1M")
    done = site.run("queue", program="./ingest", env=library_env(root), input=b"calm\ngale\n")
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
    header = "".join(path.read_text() for path in installed.rglob("*.h"))
    declared = set(re.findall(r"^(?:pq_status|pq_info|int|void) (pq_\w+)\(", header, re.MULTILINE))
    assert {line.split()[-1] for line in symbols.splitlines()} == declared


def test_a_program_linked_against_release_1_runs_on_this_library(site, installed, release_1):
    flags = [f"-I{release_1}/include", f"-L{release_1}/.libs", "-lpqrelay"]
    assert_example_runs(site, installed, release_1, flags)

    words = ("-q", "queue", "-f", "site.scans", "--split", "64K", "-")
    site.run("insert", *words, input=b"s" * 200_000)
    done = site.run("queue", program="./ingest", env=library_env(installed))
    assert done.out == "wind/1: calm\nwind/2: gale\n(some were lost here)\n"


@pytest.mark.parametrize("size", [1000, 5_000_000], ids=["whole", "cut"])
def test_the_example_puts_and_gets_a_file_of_any_size(site, installed, size):
    include = next(installed.rglob("pq.h")).parents[1]
    flags = [f"-I{include}", f"-L{library_folder(installed)}", "-lpqrelay"]
    build_example(site, SOURCE, "large_file", flags)
    site.run("create", "-q", "queue", "-s", "8M")
    example = {"program": "./large_file", "env": library_env(installed)}
    getter = site.spawn("get", "queue", "^scan7$", "copy", **example)
    site.run("put", "queue", "scan7", input=noise(size, "scan"), **example)
    assert getter.wait(PATIENCE) == 0
    assert (site.folder / "copy").read_bytes() == noise(size, "scan")
