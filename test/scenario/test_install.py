"""What ships beside the program agrees with the program."""

import os
import re
import shutil
import socket

import pytest
from harness import BUILD, PATIENCE, PQRELAY, SOURCE


@pytest.fixture
def commands(site):
    """Each command's long options, from its --help."""
    names = re.findall(r"^  ([a-z]+) ", site.run("--help").out, re.MULTILINE)
    assert "status" in names
    helps = {name: site.run(name, "--help").out for name in names}
    return {
        name: set(re.findall(r"^  .{4}(--[\w-]+)", text.split("Options:")[1], re.MULTILINE))
        - {"--help"}
        for name, text in helps.items()
    }


def long_options(text):
    return set(re.findall(r"--[a-z][\w-]*", text))


@pytest.mark.parametrize("name", ["telescope", "hub", "centre"])
def test_example_configs_pass_the_check_with_every_suggestion_on(site, name):
    text = (SOURCE / f"etc/examples/{name}.conf").read_text()
    text = re.sub(r"(?<=[ =])/(?=var|data|archive)", "", text)
    for folder in ("var/lib/pqrelay", "data/out", "archive/decoded"):
        (site.folder / folder).mkdir(parents=True)
    (site.folder / "pqact.conf").write_text("ANY\t.*\tFILE\tall\n")
    site.run("keygen", "hub.key")
    for variant in (text, re.sub(r"^#(?=[A-Z])", "", text, flags=re.MULTILINE)):
        (site.folder / "example.conf").write_text(variant)
        assert site.run("check", "example.conf").stderr == ""


def test_the_man_page_has_every_command_and_option(commands):
    text = (BUILD / "etc/man/pqrelay.1").read_text().replace("\\-", "-")
    documented = {
        part.split()[0]: long_options(" ".join(re.findall(r"^\.TP\n(.*)", part, re.MULTILINE)))
        for part in text.split('.SS "pqrelay ')[1:]
    }
    assert documented == commands


def test_the_config_man_page_has_every_option_of_the_manual():
    def options(path):
        return set(re.findall(r"\b([a-z][a-z-]+)=", path.read_text().replace("\\-", "-")))

    manual = options(SOURCE / "doc/configuration.md")
    page = options(BUILD / "etc/man/pqrelay.conf.5")
    assert {"hold-for"} < manual <= page <= manual | options(SOURCE / "doc/rules.md")


def test_completion_offers_every_command_and_option(site, commands):
    def complete(*words):
        script = """. "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            _pqrelay "$1"; echo "${COMPREPLY[@]}" """
        source = SOURCE / "etc/completion/pqrelay"
        return set(site.run("-c", script, "-", source, PQRELAY, *words, program="bash").out.split())

    assert complete("stat") == {"stat", "status"}
    assert complete("") >= commands.keys()
    for name, options in commands.items():
        assert complete(name, "--") == options | {"--help"}


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="no systemd-analyze")
def test_systemd_accepts_the_unit(site):
    text = (BUILD / "etc/pqrelay.service").read_text()
    unit = site.folder / "pqrelay.service"
    unit.write_text(re.sub(r"(?<==)\S*/pqrelay(?= )", str(PQRELAY), text))
    assert "pqrelay" not in site.run("verify", "--man=no", unit, program="systemd-analyze").stderr


def test_the_service_may_listen_on_ldms_port():
    text = (BUILD / "etc/pqrelay.service").read_text()
    for setting in ("CapabilityBoundingSet", "AmbientCapabilities"):
        assert "CAP_NET_BIND_SERVICE" in re.search(rf"(?m)^{setting}=(.*)", text)[1].split()


def test_the_relay_tells_systemd_when_it_is_ready(site):
    port = site.port()
    relay = site.relay("solo", f"HTTP 127.0.0.1:{port}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(site.folder / "notify"))
        manager.settimeout(PATIENCE)
        relay.start(wait=False, env={**os.environ, "NOTIFY_SOCKET": manager.getsockname()})
        while b"READY=1" not in manager.recv(4096):
            pass
        socket.create_connection(("127.0.0.1", port)).close()


def test_the_tarball_has_every_scenario_and_none_of_their_logs(site):
    tree = site.folder / "tree"
    site.make("distdir", f"distdir={tree}")
    sources = [
        path for path in (SOURCE / "test/scenario").iterdir() if path.suffix in (".py", ".c")
    ]
    assert sorted(os.listdir(tree / "test/scenario")) == sorted(path.name for path in sources)
