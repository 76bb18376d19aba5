"""A transformers model in this process."""

import threading
from functools import partial
from typing import Any

from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import BaseMessage, convert_to_openai_messages
from langchain_core.outputs import ChatResult
from pydantic import ConfigDict, Field, PrivateAttr

from uasef_guard.calling.options import current_options
from uasef_guard.core.errors import GuardError, InvalidInput
from uasef_guard.core.threads import PerProcess, wait_for_thread
from uasef_guard.models.portable import Portable
from uasef_guard.models.results import chat_result


class LocalModel(Portable):
    """A Hugging Face chat model with logprobs, loaded on construction. Needs the ``local`` extra.

    Calls take turns, since one already uses every core.

    Args:
        model: A name on the hub, or a folder. Only safetensors weights are loaded.
        temperature: 0 always takes the likeliest token, which suits ``Logprob`` but not ``Agreement``.
        max_tokens: A reply that is longer is reported as cut off.
        top_logprobs: Alternatives reported with each token, unless a signal asks for more.
        device: A torch device, such as ``cuda``.
        dtype: A torch data type's name, or ``auto`` for that of the weights.
    """

    model_config = ConfigDict(extra="forbid")

    model: str
    temperature: float = Field(default=1.0, ge=0)
    max_tokens: int = Field(default=256, ge=1)
    top_logprobs: int = Field(default=0, ge=0, le=100)
    device: str = "cpu"
    dtype: str = "float32"

    _tokenizer: Any = PrivateAttr()
    _network: Any = PrivateAttr()
    _turn: "PerProcess[threading.Lock]" = PrivateAttr()

    def __init__(self, model: str, **settings: Any) -> None:
        super().__init__(**{"model": model, **settings})
        try:
            import torch  # noqa: F401 (transformers imports without it, and fails later)
            from transformers import AutoModelForCausalLM, AutoTokenizer
        except ImportError as error:
            raise GuardError(
                'A local model needs torch and transformers. Install them with pip install ".[local]"'
            ) from error
        self._tokenizer = AutoTokenizer.from_pretrained(model)
        if not self._tokenizer.chat_template:
            raise InvalidInput(f"{model} has no chat template. Use an instruction-tuned chat model.")
        network = AutoModelForCausalLM.from_pretrained(model, dtype=self.dtype, use_safetensors=True)
        self._network = network.to(self.device).eval()
        self._turn = PerProcess(_start_afresh, threading.Lock())

    @property
    def _llm_type(self) -> str:
        return "uasef-local"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {"model": self.model, "temperature": self.temperature, "max_tokens": self.max_tokens}

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **bound: Any,
    ) -> ChatResult:
        if stop or bound:
            raise InvalidInput("LocalModel takes no stop words or bound arguments. Set up its constructor.")
        # In a forked worker, OpenMP hangs on the thread that had used it before the fork.
        return wait_for_thread(partial(self._reply_to, messages), None)

    def _reply_to(self, messages: list[BaseMessage]) -> ChatResult:
        options = current_options()
        with self._turn.get():
            prompt = self._encode(messages)
            prompt_length = prompt["input_ids"].shape[1]
            output = self._continue(prompt, options.seconds_left())
            ids = output.sequences[0, prompt_length:].tolist()
            end = self._network.generation_config.eos_token_id
            ended = ids[-1] in (end if isinstance(end, list) else [end])
            if not ended and len(ids) < self.max_tokens:
                raise TimeoutError("The local model ran out of time.")
            said = ids[:-1] if ended else ids
            top = max(self.top_logprobs, options.top_logprobs or 0)
            return chat_result(
                self._tokenizer.decode(said, skip_special_tokens=True),
                model=self.model,
                finish_reason="stop" if ended else "length",
                logprobs=[self._logprob(id_, output.logits[at][0], top) for at, id_ in enumerate(said)],
                usage=(prompt_length, len(ids)),
            )

    def _encode(self, messages: list[BaseMessage]) -> Any:
        prompt = self._tokenizer.apply_chat_template(
            convert_to_openai_messages(messages), add_generation_prompt=True, return_tensors="pt"
        )
        context = getattr(self._network.config, "max_position_embeddings", None)
        if context and prompt["input_ids"].shape[1] + self.max_tokens > context:
            raise ContextOverflowError(f"The prompt and the reply don't fit in {context} tokens.")
        return prompt.to(self.device)

    def _continue(self, prompt: Any, seconds: float | None) -> Any:
        if seconds is not None and seconds <= 0:
            raise TimeoutError("The local model was busy until the deadline.")
        # Left alone, transformers would sample from the top 50 tokens only.
        sampling = {"temperature": self.temperature, "top_k": 0, "top_p": 1.0} if self.temperature else {}
        return self._network.generate(
            **prompt,
            **sampling,
            do_sample=bool(sampling),
            max_new_tokens=self.max_tokens,
            max_time=seconds,
            output_logits=True,
            return_dict_in_generate=True,
        )

    def _logprob(self, chosen: int, logits: Any, top: int) -> dict[str, Any]:
        logprobs = logits.double().log_softmax(-1)

        def entry(id_: int) -> dict[str, Any]:
            return {"token": self._tokenizer.decode([id_]), "logprob": logprobs[id_].item()}

        return {**entry(chosen), "top_logprobs": [entry(id_) for id_ in logprobs.topk(top).indices.tolist()]}


def _start_afresh() -> "threading.Lock":
    """Forked workers inherit torch's random state, and would all draw the same samples."""
    import torch

    torch.seed()
    return threading.Lock()
