import json

import pytest

from gateway.contract import Button, IncomingFile, Outgoing
from gateway.platforms.feishu import cards, events, webhooks
from gateway.platforms.feishu.frames import Frame
from gateway.rendering import render
from tests.gateway.platforms.feishu.fake import Feishu

US = {"ou_us", "cli_us"}
MENTIONS = [
    {"key": "@_user_1", "name": "助手", "id": {"open_id": "ou_us"}},
    {"key": "@_user_2", "name": "张三", "id": {"open_id": "ou_zhang"}},
    {"key": "@_user_10", "name": r"A\1", "id": {"open_id": "ou_a"}},
]


def read(kind, content, sender="ou_1", sender_type="user", **fields):
    message = {"message_id": "om_1", "chat_id": "oc_1", "chat_type": "group", "create_time": "1"}
    message |= {"message_type": kind, "content": json.dumps(content), **fields}
    event = {"sender": {"sender_id": {"open_id": sender}, "sender_type": sender_type}}
    return events.read({"type": events.MESSAGE, "event": event | {"message": message}}, US)


@pytest.mark.parametrize(
    ("sent", "text", "mentioned"),
    [
        ("@_user_1你好", "你好", [0]),
        ("@_user_1\uff0c/new", "/new", [0]),
        ("@_user_13点开会", "3点开会", [0]),
        ("帮我看看@_user_1", "帮我看看", [0]),
        ("请@_user_1提醒@_user_2明天来", "请@助手提醒@张三明天来", [0, 1]),
        ("@_user_1", "@助手", [0]),
        ("@_user_10和@_user_1", r"@A\1和", [0, 2]),
        ("@_user_2你看", "@张三你看", [1]),
        ("@_all开会", "@all开会", []),
        ("@_user_1 was typed", "@_user_1 was typed", []),
    ],
)
def test_mentions_need_no_spaces(sent, text, mentioned):
    incoming = read("text", {"text": sent}, mentions=[MENTIONS[each] for each in mentioned])
    assert (incoming.words, incoming.mentions_us) == (text, 0 in mentioned)


def test_a_rich_post_is_markdown_with_its_files():
    lines = [
        [
            {"tag": "at", "user_id": "@_user_1", "user_name": "助手"},
            {"tag": "text", "text": " 请看 ", "style": ["bold", "underline", "lineThrough"]},
            {"tag": "a", "text": "文档", "href": "https://example.com"},
            {"tag": "emotion", "emoji_type": "SMILE"},
        ],
        [{"tag": "code_block", "language": "PYTHON", "text": "print(1)\n"}],
        [{"tag": "img", "image_key": "img_1"}],
        [{"tag": "media", "file_key": "file_1", "image_key": "img_cover"}],
    ]
    attached = [{"file_key": "file_2", "file_name": "a.pdf"}, {"file_key": "f", "is_folder": True}]
    for post in ({"title": "", "content": lines}, {"zh_cn": {"content": lines}}):
        incoming = read("post", post | {"files": attached}, mentions=MENTIONS[:1])
        words = "**~~请看~~** [文档](https://example.com):SMILE:"
        assert incoming.text == f"{words}\n```python\nprint(1)\n```"
        assert incoming.files == [
            IncomingFile(["om_1", "img_1", "image"], "image.jpg"),
            IncomingFile(["om_1", "file_1", "file"], "video.mp4"),
            IncomingFile(["om_1", "file_2", "file"], "a.pdf"),
        ]


@pytest.mark.parametrize(
    ("kind", "content", "text"),
    [
        ("sticker", {"file_key": "f"}, "[Sticker]"),
        (
            "location",
            {"name": "外滩", "latitude": "31", "longitude": "121"},
            "[Location: 外滩, 31, 121]",
        ),
        ("vote", {"topic": "Lunch", "options": ["Rice", "Soup"]}, "[Poll: Lunch, Rice, Soup]"),
        ("todo", {"summary": {"title": "", "content": [[{"text": "Ship"}]]}}, "[Task: Ship]"),
        ("interactive", {"title": "Alert", "elements": [[{"text": "Full"}]]}, "Alert\nFull"),
        ("hologram", {}, "[A message of the type hologram]"),
    ],
)
def test_what_has_no_text_is_described(kind, content, text):
    incoming = read(kind, content)
    assert (incoming.text, incoming.files) == (text, [])


def test_voice_bots_and_our_own_words():
    voice = read("audio", {"file_key": "f", "duration": 900})
    assert voice.files == [IncomingFile(["om_1", "f", "file"], "voice.ogg", is_voice=True)]
    assert read("text", {"text": "Beep"}, sender_type="bot").is_bot
    assert read("text", {"text": "Echo"}, sender="ou_us", sender_type="bot") is None


@pytest.mark.parametrize(
    ("markdown", "content"),
    [
        (r"a \*b\* <i> `\*` \` c", r"a &#42;b&#42; &#60;i> `\*` &#96; c"),
        ("```\n\\< `x` \\<\n```\n\n1 <2", "```\n\\< `x` \\<\n```\n\n1 &#60;2"),
    ],
)
def test_escapes_become_entities_outside_code(markdown, content):
    [part] = render(markdown, "markdown", 1000, "bytes")
    card = cards.card_of(Outgoing("oc_1", "", part.text, "key", buttons=[Button("Go", "1:0")]))
    assert cards.without_buttons(card)["body"]["elements"] == [
        {"tag": "markdown", "content": content}
    ]


@pytest.mark.parametrize("data", [b"\x08", b"\x42\x05abc", b"\x08" + b"\xff" * 11, b"\x0b"])
def test_a_broken_frame_is_an_error(data):
    with pytest.raises(ValueError, match="A frame"):
        Frame.decode(data)


def test_a_field_that_is_added_later_does_no_harm():
    frame = Frame(1, 300, {"type": "事件"}, b"{}")
    assert Frame.decode(frame.encode() + b"\x51" + bytes(8) + b"\x5d" + bytes(4)) == frame


def test_the_published_vector():
    sealed = "P37w+VZImNgPEO1RBhJ6RtKl7n6zymIbEG1pReEzghk="
    assert webhooks.decrypt("test key", sealed) == b"hello world"


@pytest.mark.parametrize(("key", "token"), [("k", "t"), ("k", ""), ("", "t")])
def test_a_webhook_needs_each_secret_that_is_set(rf, key, token):
    def opened(body, headers):
        request = rf.post("/", body, "application/json", headers=headers)
        return webhooks.envelope_of(request, key, token)

    def sealed(fake_key, fake_token, age=0):
        fake.encrypt_key, fake.verification_token = fake_key, fake_token
        challenge = {"type": "url_verification", "token": fake_token}
        return fake.sealed(challenge), fake.sealed(fake.envelope(events.PRESS, {}, age))

    with Feishu() as fake:
        challenge, press = sealed(key, "t", age=7 * 3600)
        assert opened(*challenge)["type"] == "url_verification"
        assert opened(*press)["header"]["event_type"] == events.PRESS
        refused = [sealed(key, "t", age=25 * 3600)[1]]
        refused += [(body, {}) for body in ("", "[]", "[" * 10**5, '{"encrypt": "AAAA"}', "{}")]
        if token:
            refused += sealed(key, "wrong")
        if key:
            refused += [*sealed("wrong", "t"), sealed("", "t")[1], (press[0], {})]
            refused += [(press[0], press[1] | {"X-Lark-Request-Nonce": "other"})]
            refused += sealed("", "")
    assert [opened(*each) for each in refused] == [None] * len(refused)
