"""The fields that several of our calls share."""

import re

from django.utils.translation import gettext as _

from gateway.contract import Json, Outgoing, Rejected

GENERAL_TOPIC = "1"  # Sends must not name it.


def at(chat_id: str, message_id: str) -> Json:
    return {"chat_id": chat_id, "message_id": int(message_id)}


def place(chat_id: str, thread_id: str) -> Json:
    if not re.fullmatch("[0-9]*", thread_id):
        raise Rejected(_("A topic's id is a number, not %r.") % thread_id)
    is_topic = thread_id not in ("", GENERAL_TOPIC)
    return {"chat_id": chat_id, "message_thread_id": int(thread_id) if is_topic else None}


def envelope(message: Outgoing) -> Json:
    fields = place(message.chat_id, message.thread_id)
    fields["disable_notification"] = message.is_quiet or None
    if message.reply_to:
        fields["reply_parameters"] = {
            "message_id": int(message.reply_to),
            "allow_sending_without_reply": True,
        }
    return fields


def text(message: Outgoing) -> Json:
    # A preview would fetch whatever address a model was talked into writing, secrets and all.
    options = {"link_preview_options": {"is_disabled": True}}
    return {"text": message.text, "parse_mode": None if message.is_plain else "HTML", **options}
