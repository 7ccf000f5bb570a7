"""OpenAI's Responses API. Nothing is stored with the provider, so reasoning travels with us."""

from collections.abc import Iterator
from typing import Any

from agent.providers import errors, openai_client
from agent.providers.assembly import CUT_SHORT, DONE, WITHHELD, Assembly
from agent.providers.contract import Endpoint, OnText, Reply, Request, Usage
from hermes_core.text import without

Item = dict[str, Any]


async def complete(endpoint: Endpoint, request: Request, on_text: OnText) -> Reply:
    first = request.messages[0]
    body: dict[str, Any] = {
        "model": endpoint.model,
        "instructions": first["content"] if first["role"] == "system" else "Be helpful.",
        "input": [item for message in request.messages for item in _items(endpoint, message)],
        "include": ["reasoning.encrypted_content"],
        "store": False,
        "stream": True,
    }
    if request.tools:
        body["tools"] = [
            {"type": "function", "strict": False, **tool["function"]} for tool in request.tools
        ]
    if request.most_tokens and endpoint.service.takes_limit:
        body["max_output_tokens"] = request.most_tokens
    if request.effort:
        body["reasoning"] = {"effort": request.effort}
    if request.is_fast:
        body["service_tier"] = "priority"
    events = Events(endpoint, on_text)
    await openai_client.stream(endpoint, "/responses", body, events.add)
    return events.reply()


def _items(endpoint: Endpoint, message: Item) -> Iterator[Item]:
    role, content = message["role"], message["content"]
    yield from endpoint.own_items(message)
    if role == "tool":
        yield {
            "type": "function_call_output",
            "call_id": message["tool_call_id"],
            "output": content,
        }
    elif isinstance(content, list):
        yield {"role": role, "content": [_part(part) for part in content]}
    elif content and role != "system":
        yield {"role": role, "content": content}
    for call in message.get("tool_calls", []):
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _part(part: Item) -> Item:
    if "text" in part:
        return {"type": "input_text", "text": part["text"]}
    return {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}


class Events(Assembly):
    def add(self, event: Item) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self.write(event["delta"])
            case "response.reasoning_summary_text.delta":
                self.think(event["delta"])
            case "response.output_item.done":
                self._add_item(event["item"])
            case "response.completed" | "response.incomplete":
                self._end(event["response"])
            case "response.failed" | "error":
                said = event.get("response", {}).get("error") or event
                raise errors.from_stream(without(self._endpoint.key, str(said)))

    def _add_item(self, item: Item) -> None:
        if item["type"] == "function_call":
            self.extend_call(self.begin_call(item["call_id"], item["name"]), item["arguments"])
        elif item["type"] == "reasoning" and item.get("encrypted_content"):
            kept = {
                "summary": item.get("summary", []),
                "encrypted_content": item["encrypted_content"],
            }
            self.items.append({"type": "reasoning", **kept})

    def _end(self, response: Item) -> None:
        reason = (response.get("incomplete_details") or {}).get("reason")
        self.ending = WITHHELD if reason == "content_filter" else CUT_SHORT if reason else DONE
        if usage := response.get("usage"):
            cached = (usage.get("input_tokens_details") or {}).get("cached_tokens") or 0
            self.usage = Usage(int(usage["input_tokens"]), int(usage["output_tokens"]), int(cached))
