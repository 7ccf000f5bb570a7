"""Anthropic's Messages API, with prompt caching."""

import json
import re
from dataclasses import replace
from typing import Any

from agent.providers import openai_client
from agent.providers.assembly import CUT_SHORT, DONE, WITHHELD, Assembly
from agent.providers.contract import USUAL_OUTPUT_TOKENS, Endpoint, OnText, Reply, Request, Usage

CACHED = {"cache_control": {"type": "ephemeral"}}
ENDINGS = {"max_tokens": CUT_SHORT, "model_context_window_exceeded": CUT_SHORT, "refusal": WITHHELD}

Block = dict[str, Any]


async def complete(endpoint: Endpoint, request: Request, on_text: OnText) -> Reply:
    body: dict[str, Any] = {
        "model": endpoint.model,
        "max_tokens": request.most_tokens or USUAL_OUTPUT_TOKENS,
        "messages": _messages(endpoint, request),
        "stream": True,
    }
    if request.messages[0]["role"] == "system":
        body["system"] = [{"type": "text", "text": request.messages[0]["content"], **CACHED}]
    if request.tools:
        body["tools"] = [_tool(**tool["function"]) for tool in request.tools]
    if effort := request.effort:
        body["output_config"] = {"effort": "low" if effort in ("none", "minimal") else effort}
    headers = {"x-api-key": endpoint.key, "anthropic-version": "2023-06-01", "Authorization": ""}
    endpoint = replace(endpoint, headers={**endpoint.headers, **headers})
    path = "/messages" if endpoint.base_url.endswith("/v1") else "/v1/messages"
    events = Events(endpoint, on_text)
    await openai_client.stream(endpoint, path, body, events.add)
    return events.reply()


def _tool(name: str, description: str, parameters: Block) -> Block:
    return {"name": name, "description": description, "input_schema": parameters}


def _messages(endpoint: Endpoint, request: Request) -> list[Block]:
    messages: list[Block] = []
    for message in request.messages:
        if message["role"] == "system":
            continue
        role = "assistant" if message["role"] == "assistant" else "user"
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
        messages[-1]["content"] += [*endpoint.own_items(message), *_blocks(message)]
    # The last mark writes the cache. The one before reads what the previous request wrote.
    for message in messages[-3::2] if len(messages) > 2 else messages[-1:]:
        message["content"][-1] |= CACHED
    return messages


def _call_id(call_id: str) -> str:
    return re.sub(r"[^\w-]", "_", call_id)


def _blocks(message: Block) -> list[Block]:
    content = message["content"]
    if message["role"] == "tool":
        call_id = _call_id(message["tool_call_id"])
        return [{"type": "tool_result", "tool_use_id": call_id, "content": content}]
    if isinstance(content, list):
        return [_image(part) if "image_url" in part else dict(part) for part in content]
    return ([{"type": "text", "text": content}] if content else []) + [
        {
            "type": "tool_use",
            "id": _call_id(call["id"]),
            "name": call["function"]["name"],
            "input": json.loads(call["function"]["arguments"]),
        }
        for call in message.get("tool_calls", [])
    ]


def _image(part: Block) -> Block:
    media_type, _, data = part["image_url"]["url"].removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


class Events(Assembly):
    def __init__(self, endpoint: Endpoint, on_text: OnText) -> None:
        super().__init__(endpoint, on_text)
        self._blocks: dict[int, Any] = {}
        self._counts: dict[str, int] = {}

    def add(self, event: Block) -> None:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage") or {})
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "content_block_delta":
                self._extend(self._blocks[event["index"]], event["delta"])
            case "message_delta":
                self._count(event.get("usage") or {})
                if reason := event["delta"].get("stop_reason"):
                    self.ending = ENDINGS.get(reason, DONE)

    def _start(self, index: int, block: Block) -> None:
        self._blocks[index] = block
        if block["type"] == "tool_use":
            self._blocks[index] = self.begin_call(block["id"], block["name"])
        elif block["type"] in ("thinking", "redacted_thinking"):
            self.items.append(block)
        elif block.get("text"):
            self.write(block["text"])

    def _extend(self, block: Any, delta: Block) -> None:
        match delta["type"]:
            case "text_delta":
                self.write(delta["text"])
            case "input_json_delta" if "arguments" in block:
                self.extend_call(block, delta["partial_json"])
            case "thinking_delta":
                block["thinking"] += delta["thinking"]
                self.think(delta["thinking"])
            case "signature_delta":
                block["signature"] = delta["signature"]

    def _count(self, usage: Block) -> None:
        self._counts |= {name: count for name, count in usage.items() if isinstance(count, int)}
        fresh, output, read, written = (
            self._counts.get(f"{name}_tokens", 0)
            for name in ("input", "output", "cache_read_input", "cache_creation_input")
        )
        if fresh + read + written:
            self.usage = Usage(fresh + read + written, output, read, written)
