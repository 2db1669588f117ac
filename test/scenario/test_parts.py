"""REQUEST part=K/N: several relays share a feed, and file to one folder."""

import random
import re

import pytest
from buckets import CREDENTIALS
from harness import SOURCE, tree, until
from links import noise, upstream


def problems(relay):
    (status,) = relay.site.json_lines("status", relay.config, "--json", status=None)
    return {problem["code"]: problem for problem in status["problems"]}


def holds(relay):
    (status,) = relay.site.json_lines("status", relay.config, "--json", status=None)
    return {hold["name"] for hold in status["holds"]}


def filed_by(node):
    return {row["id"] for row in node.json_lines("find", node.config)}


class Cluster:
    """A hub that watches a folder, and nodes n1, n2... that file to one archive."""

    def __init__(self, site, count, queue="size=4M", more=""):
        self.site, self.nodes, self.more = site, {}, more
        self.out, self.archive = site.folder / "out", site.folder / "archive"
        self.out.mkdir()
        self.archive.mkdir()
        port = site.port()
        self.at = f"127.0.0.1:{port}"
        self.hub = site.relay("hub", self.hub_lines(count), queue=queue).start()

    def hub_lines(self, count):
        names = ",".join(f"n{k}" for k in range(1, count + 1))
        allow = f"ALLOW ANY 127.0.0.1 hold-for={names} archive=yes"
        return f"LISTEN {self.at}\nWATCH EXP {self.out} settle=100ms\n{allow}"

    def take(self, k, count):
        """Starts node k with that part, or reloads it."""
        request = f'REQUEST ANY ".*" {self.at} hold=yes part={k}/{count}'
        lines = f'{request}\nSTORE ANY ".*" {self.archive}\n{self.more}'
        if k in self.nodes:
            self.nodes[k].reload(lines)
        else:
            self.nodes[k] = self.site.relay(f"n{k}", lines, queue="size=4M").start()
        return self.nodes[k]

    def write(self, prefix, count, size=20_000, seed=0):
        for number in range(count):
            name = f"{prefix}{number:03}"
            (self.out / ".new").write_bytes(noise(size, f"{name}{seed}"))
            (self.out / ".new").rename(self.out / name)

    def current(self):
        return {name: sha for name, sha in tree(self.archive).items() if name[0] != "."}

    def settle(self):
        until(lambda: self.current() == tree(self.out), "the archive to be the source")
        self.site.run("where", self.hub.config, self.out, "--wait", "60s")


def test_each_file_goes_to_one_part_with_its_versions_and_segments(site):
    cluster = Cluster(site, 3)
    nodes = [cluster.take(k, 3) for k in (1, 2, 3)]
    cluster.write("small", 60)
    cluster.write("large", 3, size=5_000_000)
    cluster.settle()
    shares = [filed_by(node) for node in nodes]
    assert all(shares) and sum(map(len, shares)) == len(set.union(*shares)) == 63

    cluster.write("small", 60, seed=1)
    cluster.settle()
    assert [filed_by(node) for node in nodes] == shares
    assert not (cluster.archive / ".versions").exists()
    for node, share in zip(nodes, shares, strict=True):
        (counts,) = node.json_lines("audit", node.config)
        assert (counts["checked"], counts["unknown"]) == (len(share), 0)
    until(lambda: holds(cluster.hub) == {"n1", "n2", "n3"})
    assert not problems(cluster.hub)


def test_a_part_that_nobody_takes_is_a_fault_and_is_kept(site):
    cluster = Cluster(site, 2)
    cluster.take(1, 3)
    cluster.take(2, 3)
    until(lambda: "part 3/3" in problems(cluster.hub).get("part_untaken", {}).get("message", ""))
    assert problems(cluster.hub)["part_untaken"]["level"] == "fault"
    cluster.write("f", 300)  # more than the queue takes
    until(lambda: len(cluster.current()) > 30)
    cluster.hub.kill()
    cluster.hub.configure(cluster.hub_lines(3))
    cluster.hub.start()
    cluster.take(3, 3)
    cluster.settle()
    until(lambda: "part_untaken" not in problems(cluster.hub))


def test_an_unheld_part_that_nobody_takes_is_a_warning(site):
    a = upstream(site)
    site.relay("b", f'REQUEST ANY ".*" {a.at} part=1/2').start()
    assert until(lambda: problems(a).get("part_untaken"))["level"] == "warning"
    site.relay("c", f'REQUEST ANY ".*" {a.at} part=2/2').start()
    until(lambda: not problems(a))


@pytest.mark.parametrize(("before", "after"), [(2, 3), (3, 2)])
def test_changing_the_number_of_parts_loses_nothing(site, before, after):
    chance = random.Random(before)
    cluster = Cluster(site, before, queue="size=2M")
    for k in range(1, before + 1):
        cluster.take(k, before)
    cluster.write("a", 40)
    cluster.settle()
    cluster.nodes[before].stop()  # it falls behind, and the others run ahead
    cluster.write("b", 150)
    until(lambda: len(cluster.current()) > 50)

    cluster.hub.reload(cluster.hub_lines(after))
    del cluster.nodes[before]
    for k in chance.sample(range(1, after + 1), after):
        cluster.take(k, after)
        cluster.write(f"c{k}-", 30)
        victim = chance.choice([cluster.hub, *cluster.nodes.values()])
        victim.kill()
        victim.start()
    cluster.settle()
    until(lambda: holds(cluster.hub) == {f"n{k}" for k in range(1, after + 1)})
    assert not cluster.hub.gaps()


def test_a_file_that_another_node_has_replaced_is_not_damaged(site):
    cluster = Cluster(site, 1)
    first = cluster.take(1, 1)
    cluster.write("f", 12)
    cluster.settle()
    cluster.hub.reload(cluster.hub_lines(2))
    cluster.take(1, 2)
    second = cluster.take(2, 2)
    until(lambda: holds(cluster.hub) == {"n1", "n2"} and not problems(cluster.hub))
    cluster.write("f", 12, seed=1)
    cluster.settle()
    site.run("audit", first.config)
    assert filed_by(second) and not filed_by(first) & filed_by(second)


def test_a_node_mirrors_only_its_part(site):
    cluster = Cluster(site, 2)
    nodes = [cluster.take(k, 2) for k in (1, 2)]
    cluster.write("f", 20)
    cluster.settle()
    share = filed_by(nodes[0])
    (cluster.archive / min(share)).unlink()
    site.run("audit", nodes[0].config, status=1)
    assert nodes[0].json_lines("mirror", nodes[0].config, cluster.at)[-1]["fetched"] == 1
    assert filed_by(nodes[0]) == share
    cluster.settle()


def test_an_upstream_that_cannot_divide_says_so(site, release_1):
    old = upstream(site, "old", program=release_1 / "pqrelay")
    old.insert("one")
    (site.folder / "out").mkdir()
    sets = upstream(site, "sets", lines="WATCH EXP ../out marker=DONE unheld=yes")
    b = site.relay("b", "".join(f'REQUEST ANY ".*" {a.at} part=1/2\n' for a in (old, sets))).start()
    b.wait_for_log("too old for part=")
    b.wait_for_log("has sets, which part= would divide")
    assert b.ids() == []


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('REQUEST ANY ".*" a part=0/4', "a part is K/N"),
        ('REQUEST ANY ".*" a part=1/2 protocol=ldm', "an LDM cannot divide"),
        ('REQUEST ANY ".*" a part=1/2\nSTORE ANY ".*" . on-set=true', "on-set="),
        ('REQUEST ANY ".*" a part=1/2\nREQUEST ANY ".*" a part=2/2', "its own name="),
    ],
)
def test_what_cannot_work_is_refused(site, lines, message):
    assert message in site.run("check", "--config", site.relay("b", lines).config, status=2).stderr


@pytest.mark.parametrize("medium", ["folder", "bucket"])
def test_the_example_cluster_is_checked_as_one_and_runs(site, medium, request):
    port, place = site.port(), "archive"
    if bucket := medium == "bucket" and request.getfixturevalue("bucket"):
        (site.folder / "keys").write_text(CREDENTIALS)
        place = f"{bucket.url} endpoint={bucket.endpoint} credentials=keys"
    for example in (SOURCE / "etc/examples/cluster").iterdir():
        text = re.sub(r"/var/lib/pqrelay/|/data/", "", example.read_text())
        text = text.replace(" /archive ", f" {place} ")
        text = re.sub(r"\*:3880|hub.example.org", f"127.0.0.1:{port}", text)
        text = re.sub(r"size=\w+", "size=4M", text).replace("198.51.100.0/24", "127.0.0.1")
        (site.folder / example.name).write_text(text.replace("remove=1h", "remove=0 settle=0"))
    out, archive = site.folder / "out", site.folder / "archive"
    out.mkdir()
    archive.mkdir()
    configs = ["hub.conf", "node-1.conf", "node-2.conf", "node-3.conf"]
    assert site.run("check", *configs).stderr == ""
    assert "none of these configs takes part 3/3" in site.run("check", *configs[:3]).stderr
    assert "its own NAME" in site.run("check", *configs, "node-1.conf", status=2).stderr

    for config in configs:
        site.spawn("run", "--config", config)
    for number in range(30):
        (site.folder / f"vis{number}").write_bytes(noise(5000, number))
    sent = {name: sha for name, sha in tree(site.folder).items() if name.startswith("vis")}
    for name in sent:
        (site.folder / name).rename(out / name)
    until(lambda: not any(out.iterdir()), "receipts for every file")
    for name, content in bucket.files().items() if bucket else ():
        (archive / name).write_bytes(content)
    assert tree(archive) == sent
    dot = bucket.call("GET", ".pqrelay").body if bucket else (archive / ".pqrelay").read_bytes()
    assert dot.count(b"\ncatalogue ") == 3
    audits = [site.json_lines("audit", node, "--json")[0] for node in configs[1:]]
    assert sum(audit["checked"] for audit in audits) == len(sent)
    assert [audit["unknown"] for audit in audits] == [0, 0, 0]
