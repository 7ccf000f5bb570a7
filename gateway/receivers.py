"""What the gateway does when a lower floor speaks, inside that floor's transaction."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.dispatch import receiver
from django.utils.translation import gettext as _

from accounts import audit
from accounts.models import User
from accounts.signals import erasing_person, person_offboarded
from agent.models import Question
from agent.setup import Place, Setup
from agent.signals import loading_setup, question_asked, question_closed
from gateway import adapters, choices, outbox, settings_forms
from gateway.contract import MALFORMED, NotSent, OutcomeUnknown, PlatformError
from gateway.models import Chat, Conversation, Delivery, InboxItem, Platform, Upload
from gateway.runtime import rescue
from gateway.webchat import uploads
from hermes_core import languages
from hermes_core.errors import Refused, TryAgain
from hermes_core.prepared import prepared
from pairing.models import EVERYONE, AllowlistEntry, PairingRequest
from pairing.signals import checking_entry, pairing_approved
from sessions.models import Attachment, Turn
from sessions.signals import file_attached, notice_given, turn_finished

HINTS = {
    "web": "You are in a web chat that shows Markdown.",
    "api": "A program is calling you over HTTP, and reads your answer as it is.",
    "acp": "You are in a code editor that shows Markdown. Your workspace is the open project.",
    "cli": "You are in a terminal that shows Markdown.",
}


@prepared
def _conversations(session_id: UUID) -> QuerySet[Conversation]:
    found = Conversation.objects.filter(session=session_id).select_related("chat__platform")
    return found.defer("chat__platform__settings", "chat__platform__overrides")  # Encrypted.


@receiver(turn_finished)
def deliver_answer(turn: Turn, text: str, **_signal: Any) -> None:
    for found in _conversations(turn.session_id) if text else ():
        chat, quoting = found.chat, found.chat.platform.quoting
        reply_to = _asked_in(turn) if chat.is_room and quoting != Platform.Quoting.OFF else ""
        outbox.post(
            chat,
            found.answers_in,
            text,
            first={"ends_turn": True, "reply_to": reply_to},
            turn=turn,
            reply_to=reply_to if quoting == Platform.Quoting.ALL else "",
        )


def _asked_in(turn: Turn) -> str:
    item = turn.inbox_items.exclude(remote_id="").order_by("id").last()
    return item.remote_id if item else ""


@receiver(notice_given)
def deliver_notice(turn: Turn, text: str, **_signal: Any) -> None:
    for found in _conversations(turn.session_id):
        outbox.post(found.chat, found.answers_in, text, turn=turn)


@receiver(file_attached)
def deliver_file(attachment: Attachment, **_signal: Any) -> None:
    for found in _conversations(attachment.turn.session_id):
        outbox.post_file(found.chat, found.answers_in, attachment)


@receiver(question_asked)
def deliver_question(question: Question, **_signal: Any) -> None:
    for found in _conversations(question.session_id):
        choices.ask(found, question)


@receiver(question_closed)
def withdraw_buttons(question: Question, **_signal: Any) -> None:
    for delivery in Delivery.objects.filter(question=question):
        choices.withdraw(delivery)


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


@receiver(pairing_approved)
def welcome(request: PairingRequest, **_signal: Any) -> None:
    if platform := Platform.objects.filter(slug=request.platform).first():
        with languages.speaking(platform.language or settings.LANGUAGE_CODE):
            greeting = _("You're in. How can I help?")
        outbox.post(platform.chat(request.chat_id, request.name), "", greeting)


@receiver(checking_entry)
def check_sender_id(entry: AllowlistEntry, **_signal: Any) -> None:
    if not entry.platform:
        return
    platform = Platform.objects.filter(slug=entry.platform).first()
    if platform is None and not entry.variable:
        raise ValidationError({"platform": _("There is no platform of that name.")})
    # A variable may list people for a platform that is added later.
    adapter = adapters.load(platform.kind if platform else entry.platform)
    if entry.sender_id == EVERYONE:
        return
    entry.sender_id = adapter.usual_id(entry.sender_id)
    if not re.fullmatch(adapter.sender_id_pattern, entry.sender_id):
        problem = _("That is not a %(platform)s id. Names never count, as anyone can take one.")
        raise ValidationError({"sender_id": problem % {"platform": adapter.label}})


@receiver(person_offboarded)
def stop_writing_to(person: User, **_signal: Any) -> None:
    """Nothing more is sent to them."""
    theirs = Conversation.objects.filter(person=person, chat__is_room=False).values("chat")
    Delivery.objects.open().filter(chat__in=theirs).exclude(state=Delivery.State.SENDING).delete()


@receiver(erasing_person)
def forget_traffic(person: User, **_signal: Any) -> None:
    theirs = InboxItem.objects.filter(person=person)
    talked = Conversation.objects.filter(person=person).values("chat")
    chats = Chat.objects.filter(Q(pk__in=talked) | Q(pk__in=theirs.values("chat")), is_room=False)
    audit.forget(chats)
    chats.delete()
    Delivery.objects.filter(turn__author=person).delete()
    Upload.objects.filter(owner=person).delete()
