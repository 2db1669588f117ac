"""A centre loses power: its disk is a loop-mounted ext4, whose image is copied as it stands."""

import contextlib
import os
import random

import pytest
from harness import tree, until
from power import freeze, mounted


def acknowledged(upstream):
    (hold,) = upstream.stat()["cursors"]
    return [product["id"] for product in upstream.products() if product["seq"] <= hold["seq"]]


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")
def test_what_was_acknowledged_or_filed_survives_power_cuts(site):
    port = site.port()
    telescope = site.relay(
        "telescope",
        f"""LISTEN 127.0.0.1:{port}
        WATCH a.b out settle=100ms
        ALLOW ANY 127.0.0.1 hold-for=centre rate=20MB""",
        queue="size=64M",
    )
    out, chance = telescope.folder / "out", random.Random(3)
    for number in range(600):
        path = out / f"{number % 7}/{number % 3}/{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(chance.randbytes(chance.choice([10, 5_000, 150_000])))
    sent = tree(out)
    telescope.start()

    # The archive has a disk of its own, so that syncing the queue does not sync it too.
    centre = site.relay("centre")
    disks = {name: centre.folder / name for name in ("spool", "archive")}
    for name, folder in disks.items():
        folder.mkdir()
        site.run("-q", f"{name}.img", "80M", program="mkfs.ext4")
    centre.queue = disks["spool"] / "queue"
    centre.config.write_text(
        f"NAME centre\nQUEUE {centre.queue} size=4M\n"
        f'REQUEST ANY ".*" 127.0.0.1:{port}\nSTORE ANY ".*" archive\n'
    )

    for share in (100, 200, 300, 400, 500, None):
        with contextlib.ExitStack() as stack:
            for name, folder in disks.items():
                stack.enter_context(mounted(site.folder / f"{name}.img", folder))
            filed = tree(disks["archive"]).items()
            assert all(sent[name] == digest for name, digest in filed if name in sent)
            for name in acknowledged(telescope)[-1:]:
                assert name in centre.ids()
            centre.start()
            stack.callback(centre.kill)
            if not share:
                until(lambda: tree(disks["archive"]) == sent, "the archive to match")
                site.run("verify", "-q", centre.queue)
                assert centre.gaps() == []
                return
            until(lambda share=share: len(acknowledged(telescope)) >= share)
            freeze(centre)
            for name in disks:
                site.run("--sparse=always", f"{name}.img", f"{name}.cut", program="cp")
        for name in disks:
            (site.folder / f"{name}.cut").rename(site.folder / f"{name}.img")
