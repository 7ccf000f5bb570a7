"""OpenAI's chat completions API, as the many servers that offer it really behave."""

import json
from typing import Any

from agent.providers import openai_client
from agent.providers.assembly import CUT_SHORT, DONE, WITHHELD, Assembly
from agent.providers.contract import Endpoint, OnText, Reply, Request, ToolCall, Usage

ENDINGS = {"length": CUT_SHORT, "content_filter": WITHHELD, "error": ""}


async def complete(endpoint: Endpoint, request: Request, on_text: OnText) -> Reply:
    body: dict[str, Any] = {
        "model": endpoint.model,
        "messages": [_message(endpoint, message) for message in request.messages],
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if request.tools:
        body["tools"] = request.tools
    if request.most_tokens:
        body[endpoint.service.limit_field or "max_tokens"] = request.most_tokens
    if request.effort:
        body["reasoning_effort"] = request.effort
    if request.is_fast:
        body["service_tier"] = "priority"
    if endpoint.model.startswith(endpoint.service.caches_if_asked):
        body["cache_control"] = {"type": "ephemeral"}
    chunks = Chunks(endpoint, on_text)
    await openai_client.stream(endpoint, "/chat/completions", body, chunks.add)
    return chunks.reply()


def _message(endpoint: Endpoint, message: dict[str, Any]) -> dict[str, Any]:
    if "keepsake" not in message:
        return message
    plain = {name: value for name, value in message.items() if name != "keepsake"}
    calls = plain["tool_calls"] = list(plain["tool_calls"])
    for item in endpoint.own_items(message):
        if "call" in item:
            calls[item["call"]] = calls[item["call"]] | {"extra_content": item["extra_content"]}
        else:
            plain.setdefault("reasoning_details", []).append(item)
    return plain


class Chunks(Assembly):
    def __init__(self, endpoint: Endpoint, on_text: OnText) -> None:
        super().__init__(endpoint, on_text)
        self._call_at: dict[int | None, ToolCall] = {}

    def add(self, chunk: dict[str, Any]) -> None:
        if (usage := chunk.get("usage")) and usage.get("prompt_tokens"):
            self.usage = Usage(
                int(usage["prompt_tokens"]),
                int(usage.get("completion_tokens") or 0),
                int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0),
            )
        for choice in (chunk.get("choices") or [])[:1]:
            if reason := choice.get("finish_reason"):
                self.ending = ENDINGS.get(reason, DONE)
            # A server that does not stream sends one whole message.
            self._add_delta(choice.get("delta") or choice.get("message") or {})

    def _add_delta(self, delta: dict[str, Any]) -> None:
        content = delta.get("content") or delta.get("refusal") or []
        for part in [{"text": content}] if isinstance(content, str) else content:
            self.write(part.get("text") or "")
        if reasoning := delta.get("reasoning_content") or delta.get("reasoning"):
            self.think(str(reasoning))
        for detail in delta.get("reasoning_details") or []:
            self._add_detail(detail)
        for part in delta.get("tool_calls") or []:
            self._add_to_call(part)

    def _add_detail(self, detail: dict[str, Any]) -> None:
        last = self.items[-1] if self.items else {}
        if last.get("type") == detail.get("type") == "reasoning.text" and not last.get("signature"):
            last |= detail | {"text": (last.get("text") or "") + (detail.get("text") or "")}
        else:
            self.items.append(detail)

    def _add_to_call(self, part: dict[str, Any]) -> None:
        # Some servers give every call index 0, or none. A new id then marks the next call; with no
        # ids either, a name that comes after arguments which are already whole.
        index, call_id = part.get("index"), str(part.get("id") or "")
        name, arguments = (part.get("function") or {}).get("name"), _arguments(part)
        call = self._call_at.get(index)
        if call is None or (name and _is_another(call, call_id, arguments)):
            call = self._call_at[index] = self.begin_call()
        call["id"], call["name"] = call["id"] or call_id, call["name"] or name or ""
        self.extend_call(call, arguments)
        if extra := part.get("extra_content"):  # Gemini's thought signature.
            self.items.append({"call": self.calls.index(call), "extra_content": extra})


def _arguments(part: dict[str, Any]) -> str:
    arguments = (part.get("function") or {}).get("arguments") or ""
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _is_another(call: ToolCall, call_id: str, arguments: str) -> bool:
    if call_id and call["id"] and call_id != call["id"]:
        return True
    if not arguments.startswith("{"):
        return False
    try:
        return isinstance(json.loads(call["arguments"]), dict)
    except ValueError:
        return False
