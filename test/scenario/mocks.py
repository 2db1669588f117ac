"""Replaces functions of the C library, or of another, in the processes that a test starts."""

import os
import subprocess
import zlib

from harness import PRELOADING

HEAD = """#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))
"""


def preloading(site, source):
    """An environment in which the functions of this C source come first."""
    library = site.folder / f"mock-{zlib.crc32(source.encode())}.so"
    command = ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, "-x", "c", "-"]
    subprocess.run(command, input=HEAD + source, text=True, check=True)
    return os.environ | {"LD_PRELOAD": str(library)} | PRELOADING
