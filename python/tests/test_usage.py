"""What the attempts of a Python job are measured to use."""

import json

from harness import jetmill, jobs

import jetmill as jm


def hold(mebibytes: int) -> int:
    return len(b"x" * (mebibytes << 20))


def test_a_brief_peak_is_charged_to_its_own_attempt_alone() -> None:
    jm.configure(slots=1)
    assert jm.from_items([150, 0]).map(hold, rows_per_task=1).collect() == [150 << 20, 0]
    status = json.loads(jetmill("status", "--json", "--attempts", jobs()[0]["id"]).stdout)
    maps = [it["usage"]["peak_memory"] >> 20 for it in status["attempts"] if "map" in it["id"]]
    assert min(maps) < 75 and max(maps) >= 150, maps
