"""What a storm leaves in its folder, beside the site's home and each process's log."""

import json
import shutil
import subprocess
from collections import Counter
from dataclasses import asdict
from datetime import UTC, datetime

from tests.chaos import checker
from tests.kit import programs


class Diary:
    """When each fault struck, on the clock of the logs."""

    def __init__(self, folder):
        self._path = folder / "diary.txt"

    def note(self, text):
        with self._path.open("a") as file:
            file.write(f"{datetime.now(UTC):%F %T.%f} {text}\n")


def summary(crowd, stories, injected):
    shown = [text for story in stories for text in story.shown]
    ran = Counter(name.partition("p")[0] for story in stories for name in story.ran or ())
    return {
        "messages": crowd.verbs.total(),
        **{f"  on {each.kind}": len(crowd.events[each]) for each in crowd.platforms},
        "  answered": len({mark for text in shown for mark in checker.answered_by(text)}),
        "notices of failure": sum(map(checker.is_failure, shown)),
        "replies marked as possible repeats": sum(checker.REPEAT in text for text in shown),
        "commands run": ran["run"],
        "approvals given": len(crowd.approved),
        "approved commands run": ran["risk"],
        "jobs made": sum(len(story.jobs) for story in stories),
        "jobs' commands run": ran["work"],
        "faults": injected.total(),
        **{f"  {name}": count for name, count in sorted(injected.items())},
    }


def keep_stories(folder, stories):
    """Only those of people who were wronged."""
    for number, story in enumerate(stories):
        if checker.faults_in(story):
            text = json.dumps(asdict(story), indent=1, default=sorted, ensure_ascii=False)
            (folder / f"person{number}.json").write_text(text)


def keep_database(folder, postgres):
    shutil.copy(postgres.folder / "log", folder / "postgres.log")
    dump = [programs.find("pg_dump"), "--file", folder / "database.sql", postgres.url]
    subprocess.run(dump, check=True)
