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


def test_the_config_man_page_has_every_directive_and_option(site):
    source = "".join(path.read_text() for path in (SOURCE / "src/relay/config").glob("*.c"))
    forms = re.findall(r'\{"([A-Z]+)", "(?:[^"\\]|\\.)*", (\d),', source)
    assert {"QUEUE", "STORE"} < dict(forms).keys()
    text = (BUILD / "etc/man/pqrelay.conf.5").read_text().replace("\\-", "-")
    entries = [entry for entry in text.split(".TP\n") if re.match(r"\.B[IR] [A-Z]+ ", entry)]
    assert {entry.split()[1] for entry in entries} == dict(forms).keys()
    options = {}
    for keyword, operands in forms:
        (site.folder / "conf").write_text(f"{keyword} {'EXP ' * int(operands)} zzzzzz=1\n")
        answer = site.run("check", "conf", status=2).stderr
        taken = re.search(rf"{keyword} takes (.*)\)", answer)[1]
        options[keyword] = set(re.findall(r"([a-z-]+)=", taken))
    for keyword, taken in options.items():
        own = "".join(entry for entry in entries if entry.split()[1] == keyword)
        assert taken <= set(re.findall(r"([a-z-]+)=", own)), keyword
    assert set(re.findall(r"([a-z-]+)=", text)) == set().union(*options.values())


def complete(site, program, *words):
    """What bash offers for the last word, with the function that is registered for the program."""
    script = """for file in "$1"/*; do . "$file"; done; shift
        COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        function=$(complete -p "${1##*/}") && function=${function#*-F } && ${function%% *} "$1"
        printf '%s ' "${COMPREPLY[@]}" """
    words = ("-c", script, "-", SOURCE / "etc/completion", program, *words)
    return set(site.run(*words, program="bash").out.split())


def test_completion_offers_every_command_and_option(site, commands):
    assert complete(site, PQRELAY, "stat") == {"stat", "status"}
    assert complete(site, PQRELAY, "") >= commands.keys()
    for name, options in commands.items():
        assert complete(site, PQRELAY, name, "--") == options | {"--help"}


def test_ldms_names_and_verbs_are_in_the_man_page_and_are_completed(site):
    page = (BUILD / "etc/man/pqrelay-ldm.7").read_text().replace("\\-", "-")
    admin = BUILD / "ldm/ldmadmin"
    for program in set((BUILD / "ldm").iterdir()) - {admin}:
        usage = site.run("-?", program=program, status=1).stderr.split("Usage: ")[1].strip()
        assert f".TP\n\\fB{usage}\\fR\n" in page
        assert complete(site, program, "-") == set(re.findall(r"(?<!\w)-\w", usage)) != set()
    verbs = re.findall(r"(?m)^  (\w+)(.*?)  ", site.run("usage", program=admin).out)
    assert complete(site, admin, "") == dict(verbs).keys() > {"start", "pqactHUP"}
    for verb, usage in verbs:
        assert f".TP\n.B {verb}{usage}\n" in page
        if usage:
            assert complete(site, admin, verb, "-") == set(re.findall(r"-\w", usage))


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
