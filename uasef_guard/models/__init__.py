"""Chat models to guard, and to test with. Each is a LangChain ``BaseChatModel``."""

from uasef_guard.models.local import LocalModel
from uasef_guard.models.openai import OpenAIModel
from uasef_guard.models.replay import ReplayModel
from uasef_guard.models.scripted import ScriptedModel

__all__ = ["LocalModel", "OpenAIModel", "ReplayModel", "ScriptedModel"]
