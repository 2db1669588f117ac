"""libpqrelay, as an ingest program meets it once it is installed."""

import os
import re
import shlex

from harness import SOURCE


def test_the_example_builds_against_the_installed_library_which_exports_only_its_header(site):
    root = site.folder / "root"
    parts = ["install-libLTLIBRARIES", "install-pkgincludeHEADERS", "install-pkgconfigDATA"]
    site.make(*parts, f"DESTDIR={root}")
    lib = next(root.rglob("libpqrelay.so")).parent
    env = os.environ | {
        "PKG_CONFIG_PATH": str(lib / "pkgconfig"),
        "PKG_CONFIG_SYSROOT_DIR": str(root),
        "LD_LIBRARY_PATH": str(lib),
    }
    flags = site.run("--cflags", "--libs", "libpqrelay", program="pkg-config", env=env).out.split()
    compiler, *extra = shlex.split(f"{env.get('CC', 'cc')} {env.get('CFLAGS', '')}")
    example = SOURCE / "doc/examples/ingest.c"
    site.run(*extra, "-std=c99", "-Werror", example, *flags, "-o", "ingest", program=compiler)

    site.run("create", "-q", "queue", "-s", "1M")
    done = site.run("queue", program="./ingest", env=env, input=b"calm\ngale\n")
    assert done.out == "wind/1: calm\nwind/2: gale\n"
    assert site.run("cat", "-q", "queue", "-f", "site.weather").out == "calm\ngale\n"

    symbols = site.run("-D", "--defined-only", lib / "libpqrelay.so", program="nm").out
    header = next(root.rglob("pq.h")).read_text()
    declared = set(re.findall(r"^(?:pq_status|void) (pq_\w+)\(", header, re.MULTILINE))
    assert {line.split()[-1] for line in symbols.splitlines()} == declared
