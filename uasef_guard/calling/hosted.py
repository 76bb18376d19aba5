"""Tools that a provider runs itself. Nothing here can stop one, so the request must not be sent."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

# The arguments of a client or a request that switch on such a tool, with no entry in its list of tools.
_SWITCHES = ("mcp_servers", "web_search_options")
_OWN_TYPES = ("function", "custom", "namespace", "object")
_NOT_HOSTED = {"function_declarations", "functionDeclarations", "toolSpec", "cachePoint"}


def not_harmless(name: str | None) -> str:
    """Why a guard refuses a tool, whoever runs it."""
    return (
        f"A guard would run the tool {name!r} before anything is checked, also when calibrating. If it is "
        "harmless, such as a look-up, name it in repeatable_tools=. If it has side effects, use "
        "uasef_guard.agents.UASEFMiddleware, which checks each call before it runs."
    )


def hosted_tools(*settings: Mapping[str, Any]) -> set[str]:
    """The names of the hosted tools in a client's fields or a request's parameters."""
    found: set[str] = set()
    for each in settings:
        found |= {name for name in _SWITCHES if each.get(name) not in (None, [])}
        found |= {name for tool in each.get("tools") or () for name in hosted_names(tool)}
        within = [each.get(name) for name in ("kwargs", "model_kwargs", "extra_body", "toolConfig")]
        found |= hosted_tools(*(inner for inner in within if isinstance(inner, Mapping)))
    return found


def hosted_names(tool: Any) -> Iterator[str]:
    """The hosted tools in one entry of a tool list. Gemini's entries have no type, and may hold several."""
    if isinstance(tool, BaseModel) and "function_declarations" in type(tool).model_fields:
        tool = dict(tool)
    if not isinstance(tool, Mapping):
        return
    keys = {key for key, value in tool.items() if value is not None}
    if "type" in keys:
        yield from [] if tool["type"] in _OWN_TYPES else [str(tool.get("name") or tool["type"])]
    elif "systemTool" in keys:
        yield str(tool["systemTool"].get("name"))
    elif not keys & {"name", "title", "function"}:
        yield from sorted(keys - _NOT_HOSTED)
