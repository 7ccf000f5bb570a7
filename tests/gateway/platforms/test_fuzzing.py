"""No event, however malformed, ends a connection or holds up those behind it.

`TEST_FUZZ=<number>` sends that many to every adapter, and is the seed too.
"""

import os
import random
import sys

import pytest

from gateway import adapters
from gateway.models import InboxItem, Platform
from hermes_site.running import parts
from tests.gateway.platforms.spoiling import SpoilingJson, spoilt_bytes
from tests.gateway.platforms.test_table import fake_class_of
from tests.kit import factories, loopback
from tests.kit.contract import ALIKE
from tests.kit.waiting import eventually

ASKED = int(os.environ.get("TEST_FUZZ", "0"))
EVENTS = ASKED or 12
# One that polls, one with a session to resume, and one that reads history.
KINDS = adapters.kinds() if ASKED else ["telegram", "discord", "mattermost"]

pytestmark = [pytest.mark.slow, pytest.mark.logs_errors, pytest.mark.parametrize("kind", KINDS)]


@pytest.fixture
def fake(kind, request, transactional_db, settings, site_url):
    settings.PUBLIC_URL = site_url
    needs = [request.getfixturevalue("synapse")] if kind == "matrix" else []
    with fake_class_of(kind)(*needs) as fake:
        fake.site_url = site_url
        manners = {**adapters.load(kind).manners, **ALIKE, "reacts": False, "streams": False}
        factories.PlatformFactory(slug=kind, kind=kind, settings=fake.settings, **manners)
        yield fake
        fake.faults.clear()  # It was asked about ids that it never gave.


def person_on(fake, name):
    person = fake.person(name)
    if adapters.load(fake.kind).feed_toolsets is None:
        factories.EntryFactory(platform=fake.kind, sender_id=str(person.id))
    return person


def say_spoilt(fake, person, number):
    chance, text = random.Random(number), f"spoilt{number}"
    if fake.kind == "email":
        (mail := person.draft(text)).add_attachment(b"\0", "image", "png", filename="é.png")
        fake.deliver(spoilt_bytes(bytes(mail), chance) or b"x")
    elif fake.kind == "wecom_callback":
        xml = fake.message(FromUserName=person.id, MsgType="text", Content=text)
        sealed = fake.sealed(spoilt_bytes(xml.encode(), chance).decode(errors="replace"))
        assert fake.call_back(sealed).status_code in (200, 400, 403)
    elif fake.kind == "homeassistant":
        fake.set(f"sensor.note_{number % 5 + 5}", text)
    else:
        person.says(text)


def test_spoilt_events_hold_up_nothing(kind, fake, agent, monkeypatch, caplog):
    spoiling = SpoilingJson(EVENTS)
    for module in (loopback, sys.modules[type(fake).__module__]):
        monkeypatch.setattr(module, "json", spoiling, raising=False)
    odd, maya = person_on(fake, "Odd"), person_on(fake, "Maya")

    with parts.gateway():
        eventually(Platform.objects.filter(state="connected").exists)
        for number in range(EVENTS):
            say_spoilt(fake, odd, number)
        maya.says("live")
        eventually(lambda: "live" in "".join(maya.received), 20 + EVENTS)
    if fake.after_downtime != "Lost":
        for number in range(EVENTS, 2 * EVENTS):
            say_spoilt(fake, odd, number)
        maya.says("missed")
        with parts.gateway():
            eventually(lambda: "missed" in "".join(maya.received), 20 + EVENTS)

    assert InboxItem.objects.filter(outcome="unreadable").exists()
    crashes = [each for each in caplog.records if each.exc_info and "set aside" not in each.msg]
    assert not crashes, [(each.getMessage(), each.exc_info[1]) for each in crashes]
