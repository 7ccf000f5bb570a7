import base64
from typing import Any, Literal

from agent import errands, media
from agent.tools.registry import Effect, tool
from agent.turns.run import Run
from agent.web import browser
from agent.workspaces import overflow
from hermes_core import leases

LONGEST_SNAPSHOT = 8000

browser_tool = tool(toolset="browser", effect=Effect.OUTSIDE, why_off=lambda _: browser.why_off())


def _use(run: Run, action: str, /, most: int = LONGEST_SNAPSHOT, **arguments: Any) -> Any:
    context = run.context
    if (
        action == "navigate"
        and not leases.live("worker").filter(name=context.browser_worker).exists()
    ):
        context.browser_worker = errands.HERE
        with run.claim.step():
            context.save()
    asked = {"session": str(run.session.pk), "action": action, "arguments": arguments}
    worker = context.browser_worker or errands.HERE
    result = run.wait(errands.send(worker, browser.use_browser, **asked))
    if isinstance(result, dict) and "snapshot" in result:
        result["snapshot"] = overflow.fit(run, result["snapshot"], most)
    return result


@browser_tool
def browser_navigate(run: Run, url: str) -> Any:
    """Open a page that needs scripts or clicks. Gives its outline, with a ref for each element."""
    return _use(run, "navigate", url=url)


@browser_tool
def browser_snapshot(run: Run, full: bool = False) -> Any:
    """Outline the page again."""
    return _use(run, "snapshot", LONGEST_SNAPSHOT * (5 if full else 1))


@browser_tool
def browser_click(run: Run, ref: str) -> Any:
    """Click an element."""
    return _use(run, "click", ref=ref)


@browser_tool
def browser_type(run: Run, ref: str, text: str) -> Any:
    """Fill a field."""
    return _use(run, "type", ref=ref, text=text)


@browser_tool
def browser_scroll(run: Run, direction: Literal["up", "down"]) -> Any:
    """Scroll a screen."""
    return _use(run, "scroll", direction=direction)


@browser_tool
def browser_press(run: Run, key: str) -> Any:
    """Press a key, such as Enter."""
    return _use(run, "press", key=key)


@browser_tool
def browser_back(run: Run) -> Any:
    """Go back."""
    return _use(run, "back")


@browser_tool
def browser_get_images(run: Run) -> Any:
    """List the page's images."""
    return _use(run, "images")


@browser_tool
def browser_vision(run: Run, question: str) -> Any:
    """Ask about a screenshot of the page."""
    shot = _use(run, "screenshot")
    return media.look_at(run, base64.b64decode(shot), question) if isinstance(shot, str) else shot


@browser_tool
def browser_console(run: Run, expression: str = "") -> Any:
    """Read the console, or evaluate JavaScript."""
    return _use(run, "console", expression=expression)


@browser_tool
def browser_cdp(run: Run, method: str, params: dict[str, Any] | None = None) -> Any:
    """Send a DevTools command to the page."""
    return _use(run, "cdp", method=method, params=params or {})


@browser_tool
def browser_dialog(run: Run, action: Literal["accept", "dismiss"], prompt_text: str = "") -> Any:
    """Answer an open dialog."""
    return _use(run, "dialog", action=action, prompt_text=prompt_text)
