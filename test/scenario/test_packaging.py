"""What the Debian package and `configure` do on machines unlike this one."""

import os
import subprocess

import pytest
from harness import SOURCE


@pytest.mark.parametrize("action, calls", [("remove", "stop pqrelay.service\n"), ("upgrade", "")])
def test_removing_the_package_stops_the_relay(site, action, calls):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True, check=False).returncode:
        pytest.skip("needs a mount namespace")
    invoke, record = site.folder / "deb-systemd-invoke", site.folder / "calls"
    invoke.write_text('#!/bin/sh\necho "$@" >>calls\n')
    invoke.chmod(0o755)
    record.touch()
    script = 'mount -t tmpfs none /run && mkdir -p /run/systemd/system && sh "$@"'
    words = ["-rm", "sh", "-c", script, "-", SOURCE / "debian/pqrelay.prerm", action]
    env = os.environ | {"PATH": f"{site.folder}:{os.environ['PATH']}"}
    site.run(*words, program="unshare", env=env)
    assert record.read_text() == calls


def test_configure_names_all_that_is_too_old(site):
    if (SOURCE / "config.status").exists():
        pytest.skip("the source tree is configured in place")
    old = site.folder / "old"
    (old / "linux").mkdir(parents=True)
    (old / "linux/tcp.h").write_text("struct tcp_info { int tcpi_rtt; };\n")
    (old / "libmicrohttpd.pc").write_text("Name: x\nDescription: x\nVersion: 0.9.59\n")
    settings = [f"CPPFLAGS=-I{old}", f"PKG_CONFIG_PATH={old}", "ac_cv_func_twalk_r=no"]
    refusal = site.run(*settings, program=SOURCE / "configure", status=1).stderr
    for needed in ("glibc >= 2.30", "Linux headers >= 4.19", "libmicrohttpd >= 0.9.71"):
        assert needed in refusal
    assert "libzstd" not in refusal
