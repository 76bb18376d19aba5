"""A guard for tool-using agents. It needs the ``agents`` extra."""

from importlib.util import find_spec

if not (find_spec("langchain") and find_spec("langgraph")):
    raise ImportError('Guarding an agent needs more packages: pip install "uasef-guard[agents]"')

from uasef_guard.agents.middleware import UASEFMiddleware

__all__ = ["UASEFMiddleware"]
