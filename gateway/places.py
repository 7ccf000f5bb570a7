"""What the agent, which knows no platform, is told of the places where people write."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

from django.dispatch import receiver
from django.utils.translation import gettext as _

from agent.setup import Place, Setup
from agent.signals import loading_setup
from gateway import adapters, settings_forms
from gateway.contract import MALFORMED, NotSent, OutcomeUnknown, PlatformError
from gateway.doors.webchat import uploads
from gateway.models import Chat, Platform
from gateway.runtime import rescue
from hermes_core.errors import Refused, TryAgain

HINTS = {
    "web": "You are in a web chat that shows Markdown.",
    "api": "A program is calling you over HTTP, and reads your answer as it is.",
    "acp": "You are in a code editor that shows Markdown. Your workspace is the open project.",
    "cli": "You are in a terminal that shows Markdown.",
}


@receiver(loading_setup)
def add_places(setup: Setup, **_signal: Any) -> None:
    setup.places.update(
        {source: Place(hint, download=uploads.read) for source, hint in HINTS.items()}
    )
    for platform in Platform.objects.filter(kind__in=adapters.kinds()):
        setup.places[platform.slug] = Place(
            platform.adapter_class.hint,
            platform.profile_id or "",
            platform.toolsets,
            platform.hides_ids,
            partial(_download, platform),
            cannot_wait=platform.is_feed,
        )
        setup.secrets.update(settings_forms.secrets(platform))
    particular = Chat.objects.exclude(profile=None, provider=None, instructions="")
    for chat in particular.filter(platform__in=setup.places):
        usual = setup.places[chat.platform_id]
        setup.places[chat.place] = replace(
            usual,
            profile=chat.profile_id or usual.profile,
            provider=chat.provider_id,
            instructions=chat.instructions,
        )


async def _download(platform: Platform, reference: Any) -> AsyncGenerator[bytes]:
    upload = rescue.upload_in(reference)
    try:
        async with (
            aclosing(platform.adapter()) as adapter,
            aclosing(uploads.read(upload) if upload else adapter.download(reference)) as chunks,
        ):
            async for chunk in chunks:
                yield chunk
    except NotSent as error:
        raise TryAgain(str(error), error.wait) from None
    except OutcomeUnknown as error:
        raise TryAgain(str(error)) from None
    except PlatformError as error:
        raise Refused(str(error)) from None
    except MALFORMED as error:
        raise Refused(_("The platform did not say how to fetch it.")) from error
