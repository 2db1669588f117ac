"""Runs doc/recipes.md from its own text, with its hosts and paths moved into the test's site."""

import os
import random
import re
import shutil

import pytest
from harness import BUILD, SOURCE, listing, tree, until

PAGE = (SOURCE / "doc/recipes.md").read_text()
SECTIONS = {text.split("\n")[0]: text for text in PAGE.removeprefix("# ").split("\n## ")}
PATHS = r"(?<=[ \"])/(?=data|archive|alerts|opt)"


class Network:
    def __init__(self, site):
        self.site, self.relays = site, {}
        self.at = {
            name: f"127.0.0.1:{site.port()}" for name in ("telescope", "centre-a", "centre-b")
        }
        for name in self.at:
            for folder in ("data/out", "data/alerts", "archive", "alerts", "opt/pipeline"):
                self.path(name, folder).mkdir(parents=True)
        self.out = self.path("telescope", "data/out")

    def path(self, name, below="archive"):
        return self.site.folder / name / below

    def blocks(self, title, kind):
        found = re.findall(rf"```{kind}\n# (\S+)\n(.*?)```", SECTIONS[title], re.S)
        assert found
        for name, text in found:
            text = re.sub(PATHS, f"{self.site.folder / name}/", text)
            text = re.sub(r"([\w-]+)\.example\.org", lambda host: self.at[host[1]], text)
            text = text.replace("*:3880", self.at[name]).replace("192.0.2.0/24", "127.0.0.1")
            text = re.sub(r"(?m)^WATCH.*", r"\g<0> settle=100ms", text)
            yield name, text.replace("rate=800Mbit", "rate=800kbit")

    def configure(self, title):
        for name, lines in self.blocks(title, "conf"):
            if relay := self.relays.get(name):
                before = relay.log().count("reloaded")
                relay.reload(lines)
                until(lambda relay=relay, before=before: relay.log().count("reloaded") > before)
            else:
                relay = self.relays[name] = self.site.relay(name, lines, queue="size=4M").start()
            assert not self.site.run("check", relay.config).stderr

    def run(self, title):
        ((name, script),) = self.blocks(title, "sh")
        script = script.replace("/etc/pqrelay/pqrelay.conf", str(self.relays[name].config))
        settings = {"PQRELAY_CONFIG": self.relays[name].config, "PATH": f"{BUILD}:/usr/bin:/bin"}
        return self.site.run("-ec", script, program="sh", env={**os.environ, **settings}).out

    def observe(self, night, files=5, size=1000):
        (self.out / night).mkdir()
        for number in range(files):
            (self.out / night / f"{number}.fits").write_bytes(random.randbytes(size))

    def wait_until_filed(self, *centres):
        until(lambda: all(tree(self.path(centre)) == tree(self.out) for centre in centres))


@pytest.fixture
def net(site):
    net = Network(site)
    net.configure("Recipes")
    return net


def test_each_recipe_has_a_test():
    tests = ("test_" + re.sub(r"\W+", "_", title.lower()) for title in list(SECTIONS)[1:])
    assert all(test in globals() for test in tests)


def test_add_a_centre(net):
    net.observe("old", files=12, size=500_000)
    net.wait_until_filed("centre-a")
    assert len(net.relays["telescope"].ids()) < 12
    net.configure("Add a centre")
    net.observe("new")
    net.wait_until_filed("centre-a", "centre-b")
    until(lambda: "nothing lacking" in net.run("Add a centre"))


def test_replace_a_lost_disk(net):
    net.configure("Add a centre")
    net.observe("old")
    net.wait_until_filed("centre-a", "centre-b")
    net.site.run("where", net.relays["telescope"].config, net.out, "--wait", "1m")
    centre = net.relays["centre-b"]
    until(lambda: len(centre.json_lines("find", centre.config)) == 5)
    shutil.rmtree(net.path("centre-b"))
    net.path("centre-b").mkdir()
    assert "files are missing" in net.run("Replace a lost disk")
    assert tree(net.path("centre-b")) == tree(net.out)
    net.observe("new")
    net.wait_until_filed("centre-b")
    until(lambda: centre.status()["healthy"])


def test_start_a_pipeline_for_each_night(net):
    program, seen = net.path("centre-a", "opt/pipeline/reduce"), net.path("centre-a", "seen")
    program.write_text(f'#!/bin/sh\necho "$@" $(ls "$2" | wc -l) >> {seen}\n')
    program.chmod(0o755)
    net.configure("Start a pipeline for each night")
    net.observe("2024-03-01")
    net.run("Start a pipeline for each night")
    assert tree(net.path("centre-a")) == tree(net.out)
    until(lambda: seen.exists() and seen.read_text())
    assert seen.read_text() == f"--night {net.path('centre-a')}/2024-03-01 6\n"


def test_free_the_telescope_s_disk_safely(net):
    net.configure("Add a centre")
    net.relays["centre-b"].stop()
    net.configure("Free the telescope's disk safely")
    net.observe("night")
    sent = tree(net.out)
    until(lambda: net.run("Free the telescope's disk safely").count("filed by centre-a") == 5)
    assert "not safe yet" in net.run("Free the telescope's disk safely")
    assert len(sent) == 5 and tree(net.out) == sent
    net.relays["centre-b"].start()
    until(lambda: not listing(net.out))
    assert sent.items() <= tree(net.path("centre-a")).items() & tree(net.path("centre-b")).items()
    until(lambda: tree(net.path("centre-b")) == sent)  # its link and its mirror both bring them


def test_urgent_alerts_beside_bulk_data(net):
    """The bulk link is slowed, so that its files take half a minute."""
    net.configure("Urgent alerts beside bulk data")
    until(
        lambda: [link["state"] for link in net.relays["centre-a"].status()["links"]] == ["up"] * 2
    )
    net.observe("night", files=6, size=500_000)
    until(lambda: len(net.relays["telescope"].ids()) == 6)
    net.path("telescope", "data/alerts/burst.xml").write_text("now")
    until(net.path("centre-a", "alerts/burst.xml").exists)
    assert len(tree(net.path("centre-a"))) < 6
