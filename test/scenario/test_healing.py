"""The short form of the soak's proof that archives heal, and that its check can fail."""

import pytest
from healing import Sisters


def test_archives_end_identical_though_files_are_harmed_and_relays_killed(site):
    sisters = Sisters(site, seed=1)
    sisters.start()
    sisters.torment(rounds=1)
    sisters.finish()
    assert len(sisters.harmed) > 10 and sisters.relays["centre-c"].gaps()
    for centre in ("centre-a", "centre-b", "centre-c"):
        site.run("audit", sisters.relays[centre].config)


def test_without_mirror_lines_the_check_names_each_harmed_file(site):
    sisters = Sisters(site, seed=1, mirrored=False)
    sisters.start()
    for _ in range(12):
        sisters.harm()
    assert len(sisters.harmed) > 6 and sisters.differences() == sorted(sisters.harmed)
    with pytest.raises(AssertionError, match="not what was sent"):
        sisters.finish(patience=0.5)
