from dataclasses import replace

import pytest

from tests.chaos.checker import REPEAT, Story, faults_in

FAILED = "I could not get an answer from the model."
SOUND = Story(
    said=["p1n0", "p1n1", "p1n2", "p1n3"],
    shown=["ANSWER p1n0", f"{REPEAT} ANSWER p1n0", FAILED, "ANSWER p1n2 p1n3", "REPORT jobp1n3"],
    jobs={"jobp1n3"},
    reported={"runp1n2"},
    ran=["runp1n2"],
)


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({}, []),
        ({"said": [*SOUND.said, "p1n4"]}, ["p1n4 was lost"]),
        ({"shown": [FAILED, SOUND.shown[0], *SOUND.shown[3:]]}, ["p1n1 was lost"]),
        ({"shown": [*SOUND.shown, "ANSWER p1n1"]}, ["p1n1 was answered after p1n3"]),
        ({"shown": [*SOUND.shown, "ANSWER p1n3"]}, ["p1n3 was answered 2 times, unmarked"]),
        ({"shown": [*SOUND.shown, "ANSWER p2n0"]}, ["p2n0 is in the wrong chat"]),
        ({"shown": [*SOUND.shown, "REPORT jobp1n3"]}, ["jobp1n3 reported 2 times, unmarked"]),
        ({"shown": SOUND.shown[:-1]}, ["nothing was heard of jobp1n3"]),
        ({"shown": [*SOUND.shown[:-1], "Making jobp1n3"]}, ["nothing was heard of jobp1n3"]),
        ({"shown": [*SOUND.shown[:2], f"jobp1n3: {FAILED}", SOUND.shown[3]]}, ["p1n1 was lost"]),
        ({"ran": SOUND.ran * 2}, ["runp1n2 ran 2 times"]),
        ({"ran": None}, ["the file of commands was not read after p1n3"]),
        ({"ran": []}, ["runp1n2 never ran"]),
    ],
)
def test_the_checker_names_each_broken_promise(change, found):
    assert faults_in(replace(SOUND, **change)) == found


@pytest.mark.slow
@pytest.mark.needs("bwrap")
def test_a_short_storm(storm):
    found, summary = storm("embedded", messages=200, faults=12, seconds=40)
    assert found == []
    assert summary["faults"] == 12
