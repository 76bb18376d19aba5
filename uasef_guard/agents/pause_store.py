"""Stores a paused step in the checkpointer, where no stream shows it. It is deleted with its thread.

A checkpointer keeps the first write under a task's id and ignores later ones. That makes a claim atomic.
"""

import threading
import time
import uuid
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver

from uasef_guard.core.sync_or_async import Mode
from uasef_guard.core.threads import PerProcess

_CHECKPOINT = "00000000-0000-6000-8000-000000000000"
# The in-memory checkpointer checks and then writes, which is not atomic.
_lock = PerProcess(threading.Lock)
_MAX_STARTED = 10_000


class LocalStore:
    """For a graph with no checkpointer, whose run lives and ends in this process.

    Attributes:
        saver: Carries a step from one node to the next.
    """

    def __init__(self) -> None:
        self.saver = InMemorySaver()
        self._started: dict[str, None] = {}

    def is_first(self, name: str) -> bool:
        """Claim a call. Only the latest are kept, since a repeat can only come from the same run."""
        with _lock.get():
            if name in self._started:
                return False
            self._started[name] = None
            if len(self._started) > _MAX_STARTED:
                del self._started[next(iter(self._started))]
            return True


@dataclass(frozen=True)
class PauseStore:
    saver: BaseCheckpointSaver[Any]
    thread_id: Any
    name: str
    mode: Mode

    def _config(self, **more: str) -> RunnableConfig:
        return {"configurable": {"thread_id": self.thread_id, "checkpoint_ns": f"uasef:{self.name}", **more}}

    async def create(self) -> None:
        checkpoint, metadata = empty_checkpoint(), {"source": "update", "step": -1, "parents": {}}
        checkpoint["id"] = _CHECKPOINT
        await self.mode.call(self.saver.put, self.saver.aput, self._config(), checkpoint, metadata, {})

    async def read(self) -> dict[str, Any]:
        config = self._config(checkpoint_id=_CHECKPOINT)
        found = await self.mode.call(self.saver.get_tuple, self.saver.aget_tuple, config)
        return {name: value for _, name, value in (found.pending_writes or () if found else ())}

    async def offer(self, name: str, value: Any) -> Any:
        """Write it unless something has this name. Returns the value that is stored."""
        task = str(uuid.uuid5(uuid.NAMESPACE_OID, name))
        config = self._config(checkpoint_id=_CHECKPOINT)
        await self.mode.call(self._put_writes, self.saver.aput_writes, config, [(name, value)], task)
        return (await self.read())[name]

    def _put_writes(self, *arguments: Any) -> None:
        with _lock.get():
            self.saver.put_writes(*arguments)

    async def claim(self, name: str, lease: float | None = None) -> str | None:
        """The claim's name, if nobody has it: earlier ones were given back, or are older than the lease."""
        notes, turn = await self.read(), 0
        while (claim := f"{name} {turn}") in notes:
            has_lapsed = lease is not None and time.time() - notes[claim]["at"] > lease
            if not (has_lapsed or f"{claim} given back" in notes):
                return None
            turn += 1
        mine = {"by": uuid.uuid4().hex, "at": time.time()}
        return claim if (await self.offer(claim, mine))["by"] == mine["by"] else None

    async def give_back(self, claim: str) -> None:
        await self.offer(f"{claim} given back", True)
