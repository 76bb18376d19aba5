"""The private parts of providers' clients that we rely on. ``test_internals.py`` fails if they change."""

from typing import Any

from uasef_guard.calling.langchain_internals import model_type

# The modules that parse a structured reply, and the module and function that read Ollama's stream.
PARSERS = ("openai.lib._parsing", "anthropic.lib._parse")
OLLAMA_STREAM_READER = ("ollama._client", "inner")


def client_of(model: Any) -> Any:
    """The object whose ``base_url`` is the address in use, which may have come from the environment."""
    if "ollama" in model_type(model) and hasattr(model, "_client"):
        return model._client._client  # noqa: SLF001
    return getattr(model, "_sync_client", None) or getattr(model, "root_client", model)
