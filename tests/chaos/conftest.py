import os
from contextlib import ExitStack

import pytest

from tests.chaos import checker, faults, records
from tests.chaos.crew import Crew, Embedded
from tests.chaos.crowd import PLATFORMS, Crowd
from tests.chaos.mind import Mind
from tests.chaos.storm import Storm
from tests.kit.contract import environment_of
from tests.kit.production import Cluster

SEED = int(os.environ.get("TEST_SEED", 1))
SITES = {"embedded": Embedded, "production": Cluster}
COPIES = {"embedded": {"up": 1}, "production": {"web": 1, "beat": 1, "gateway": 2, "worker": 3}}


@pytest.fixture
def storm(tmp_path):
    """Runs one, and returns what was found wrong, and a summary of what happened."""

    def storm(mode, *, only="", source="", **size):
        """`only` is how the names of its faults begin. Code in `source` stands in for ours."""
        with ExitStack() as running:
            mind = running.enter_context(Mind(SEED))
            crowd = Crowd([running.enter_context(fake()) for fake in PLATFORMS], mind)
            site, diary = SITES[mode](tmp_path), records.Diary(tmp_path)
            crew = Crew(site, _members(COPIES[mode]), diary)
            kinds = [
                *faults.of_processes(crew),
                *faults.of_platforms(crowd),
                *faults.of_the_model(mind),
            ]
            if mode == "production":
                kinds += faults.of_servers(*map(running.enter_context, (site.postgres, site.redis)))
            _connect(running.enter_context(site), mind, crowd.platforms, source)
            for member in crew.services:
                crew.start(member)
            site.wait_until_connected(seconds=180)

            blowing = Storm(crew, crowd, diary, SEED)
            blowing.blow([kind for kind in kinds if kind.name.startswith(only)], **size)

            stories = crowd.stories()
            found = [fault for story in stories for fault in checker.faults_in(story)]
            found += crew.findings + _refusals(mind, *crowd.platforms)
            summary = records.summary(crowd, stories, blowing.injected)
            lines = [f"Seed {SEED}, {mode}", *(f"{n}: {v}" for n, v in summary.items())]
            report = "\n".join([*lines, f"findings: {len(found)}", *found, ""])
            (tmp_path / "report.txt").write_text(report)
            records.keep_stories(tmp_path, stories)
            if mode == "production":
                records.keep_database(tmp_path, site.postgres)
        return found, summary

    return storm


def _members(copies):
    return {f"{name} {n + 1}": name for name, count in copies.items() for n in range(count)}


def _connect(site, mind, platforms, source):
    site.think_with(mind)
    site.environment |= {
        "GATEWAY_ALLOW_ALL_USERS": "true",
        "GATEWAY_OPEN_ROLE": "member",
        "HERMES_LEASE_SECONDS": str(faults.LEASE_SECONDS),
        "HERMES_LOG_LEVEL": "info",
    }
    if source:
        site.environment["PYTHONPATH"] += f"{os.pathsep}{source}"
    for platform in platforms:
        platform.site_url = site.url
        site.environment |= environment_of(platform)


def _refusals(*fakes):
    """Requests that the real thing would have refused. They are findings like the others."""
    return [fake.faults.pop() for fake in fakes for _each in list(fake.faults)]
