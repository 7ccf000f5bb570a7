"""Ids, cards and kinds of media, which are the same for a bot and an app."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any
from uuid import uuid4

from django.utils.translation import gettext as _

from gateway.contract import MB, Button, Json, Locker, Outgoing, OutgoingFile, PlatformError

USER_ID = r"[A-Za-z0-9][A-Za-z0-9_@.-]{0,127}"
MOST_BUTTONS = 6
LONGEST_SHOWN_LABEL = 10
LARGEST_UPLOAD = 20 * MB
SHOWN_INLINE = {
    "image/jpeg": ("image", 10 * MB),
    "image/png": ("image", 10 * MB),
    "video/mp4": ("video", 10 * MB),
    "audio/amr": ("voice", 2 * MB),
}


def complaint(answer: Json) -> str:
    return f"{answer['errcode']} {answer.get('errmsg', '')}"[:300]


def body(kind: str, **fields: Any) -> Json:
    return {"msgtype": kind, kind: fields}


def kind_of(file: OutgoingFile) -> str:
    kind, largest = SHOWN_INLINE.get(file.content_type.lower(), ("file", 0))
    return kind if file.size <= largest and file.form != "document" else "file"


def card(buttons: Sequence[Button]) -> Json:
    labels, legend = [button.label for button in buttons], {}
    if max(map(len, labels)) > LONGEST_SHOWN_LABEL:  # Cut short, two might look the same.
        labels = [f"{number}. {label}" for number, label in enumerate(labels, 1)]
        legend = {"sub_title_text": "\n".join(labels)}
    return body(
        "template_card",
        card_type="button_interaction",
        task_id=uuid4().hex,  # WeCom takes each only once.
        main_title={"title": _("Choose one")},
        button_list=[
            {"text": label, "key": button.value}
            for label, button in zip(labels, buttons, strict=True)
        ],
        **legend,
    )


async def send_with_card(
    message: Outgoing,
    locker: Locker,
    say: Callable[[Outgoing], Awaitable[str]],
    push: Callable[[str, Json], Awaitable[str]],
) -> str:
    """A card cuts long text short, and nobody should approve half a command. So it goes second."""
    if not 0 < len(message.buttons) <= MOST_BUTTONS:
        return await say(message)
    note = f"said:{message.key}"
    said = await locker.get(note) or await say(message)
    try:
        await push(message.chat_id, card(message.buttons))
    except PlatformError:
        await locker.put(note, said)  # The next try sends the card alone.
        raise
    return str(said)
