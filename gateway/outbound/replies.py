"""What a turn says goes into the outbox, in the transaction that stores it."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.dispatch import receiver

from agent.models import Question
from agent.signals import question_asked, question_closed
from gateway.models import Conversation, Delivery, Platform
from gateway.outbound import choices, outbox
from hermes_core.prepared import prepared
from sessions.models import Attachment, Turn
from sessions.signals import file_attached, notice_given, turn_finished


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
