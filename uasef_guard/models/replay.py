"""A model that answers from a recording, and can make one."""

import threading
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatResult
from pydantic import ConfigDict, PrivateAttr

from uasef_guard.calling.isolation import unobserved
from uasef_guard.calling.observer import finish_reason_of, tokens_of
from uasef_guard.calling.settings import model_name, presented_parameters
from uasef_guard.core.decision import Record
from uasef_guard.core.errors import CalibrationMismatch, GuardError, InvalidInput
from uasef_guard.core.storage import Journal, StrPath, cause_of, digest
from uasef_guard.core.threads import PerProcess
from uasef_guard.models.portable import Portable
from uasef_guard.models.results import chat_result

FORMAT, VERSION = "uasef-replay", 1
# Recorders take turns, each for one line.
_LOCK_WAIT = 60


class _Header(Record):
    parameters: dict[str, Any]


class _Recorded(Record):
    prompt: str
    text: str
    finish_reason: str
    model: str | None = None
    refusal: str | None = None
    usage: tuple[int, int] = (0, 0)
    tokens: list[tuple[str, float, list[tuple[str, float]]]] | None = None


class ReplayModel(Portable):
    """Gives the recorded replies to each prompt in turn, and then starts over.

    It presents itself as the recorded model, so a calibration made on it fits the live one.
    Prompts are stored as digests, and replies as text.

    Args:
        path: The recording.
        record: A live model that gives, and adds to the file, each reply that the file lacks.
    """

    model_config = ConfigDict(extra="forbid")

    path: Path
    record: BaseChatModel | None = None

    _journal: Journal = PrivateAttr()
    _parameters: dict[str, Any] = PrivateAttr()
    _replies: dict[str, list[_Recorded]] = PrivateAttr()
    _asked: Counter[str] = PrivateAttr(default_factory=Counter)
    _lock: "PerProcess[threading.Lock]" = PrivateAttr(default_factory=lambda: PerProcess(threading.Lock))

    def __init__(self, path: StrPath, **settings: Any) -> None:
        super().__init__(**{"path": path, **settings})
        self._replies = defaultdict(list)
        self._journal = Journal(path, FORMAT, VERSION)
        try:
            header, entries = self._journal.read()
            recorded = _Header.model_validate(header).parameters if header else None
            for reply in map(_Recorded.model_validate, entries):
                self._replies[reply.prompt].append(reply)
        except ValueError as error:
            raise InvalidInput(f"Can't read the recording {path}: {cause_of(error)}.") from None
        if self.record is None:
            if recorded is None:
                raise InvalidInput(f"There is no recording at {path}. Make one with record=your_model.")
            self._parameters = recorded
            return
        self._parameters = presented_parameters(self.record)
        if recorded is None:
            recorded = self._start()
        if recorded != self._parameters:
            raise CalibrationMismatch(f"{path} records {recorded}, not {self._parameters}. Use another file.")

    def _start(self) -> Any:
        """Another process may have begun the file since it was read."""
        with self._journal.held(_LOCK_WAIT):
            if header := self._journal.read()[0]:
                return header.get("parameters")
            self._journal.start({"parameters": self._parameters})
        return self._parameters

    @property
    def _llm_type(self) -> str:
        return "uasef-replay"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return self._parameters

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **bound: Any,
    ) -> ChatResult:
        if stop or bound:
            raise InvalidInput("ReplayModel takes no stop words or bound arguments. Set up the live model.")
        prompt = digest([(message.type, message.content) for message in messages])
        with self._lock.get():
            replies, turn = self._replies[prompt], self._asked[prompt]
            self._asked[prompt] += 1
        if self.record is not None and turn >= len(replies):
            reply = self._record(self.record, prompt, messages)
        elif replies:
            reply = replies[turn % len(replies)]
        else:
            raise GuardError(f"{self.path} has no reply to this prompt. Add one with record=your_model.")
        logprobs = [
            {"token": text, "logprob": logprob, "top_logprobs": [{"token": t, "logprob": p} for t, p in top]}
            for text, logprob, top in reply.tokens or ()
        ]
        return chat_result(
            reply.text,
            model=reply.model or self._parameters.get("model", self._llm_type),
            finish_reason=reply.finish_reason,
            logprobs=logprobs or None,
            usage=reply.usage,
            refusal=reply.refusal,
        )

    def _record(self, live: BaseChatModel, prompt: str, messages: list[BaseMessage]) -> _Recorded:
        # generate() takes no callbacks from its caller, so one call isn't counted as two.
        with unobserved():
            message: Any = live.generate([messages]).generations[0][0].message  # type: ignore[union-attr]
        metadata, usage = message.response_metadata, message.usage_metadata or {}
        served, tokens = model_name(metadata), tokens_of(metadata)
        reply = _Recorded(
            prompt=prompt,
            text=message.text,
            finish_reason=finish_reason_of(metadata),
            model=None if served == self._parameters["model"] else served,
            refusal=message.additional_kwargs.get("refusal"),
            usage=(usage.get("input_tokens", 0), usage.get("output_tokens", 0)),
            tokens=None
            if tokens is None
            else [(t.text, _short(t.logprob), [(a, _short(p)) for a, p in t.alternatives]) for t in tokens],
        )
        with self._lock.get(), self._journal.held(_LOCK_WAIT):
            self._journal.append(reply.model_dump(exclude_none=True))
            self._replies[prompt].append(reply)
        return reply


def _short(logprob: float) -> float:
    # Significant digits, because near-certain tokens differ only far behind the decimal point.
    return float(f"{logprob:.6g}")
