"""A model's name and sampling settings, spelt the same way for every provider."""

from collections.abc import Mapping
from typing import Any

_NAME_KEYS = ("model", "model_name", "model_id", "deployment_name")
_SAMPLING_KEYS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "min_p": "min_p",
    "seed": "seed",
    "frequency_penalty": "frequency_penalty",
    "presence_penalty": "presence_penalty",
    "reasoning_effort": "reasoning_effort",
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "max_new_tokens": "max_tokens",
    "num_predict": "max_tokens",
}


def model_name(parameters: Mapping[str, Any]) -> str | None:
    return next((name for key in _NAME_KEYS if isinstance(name := parameters.get(key), str) and name), None)


def sampling_settings(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that shape a reply. Keys and addresses are never among them."""
    merged = {**parameters, **(parameters.get("extra_body") or {})}
    if isinstance(reasoning := merged.get("reasoning"), Mapping):
        merged["reasoning_effort"] = reasoning.get("effort")
    return {
        name: int(value) if isinstance(value, float) and value.is_integer() else value
        for key, name in _SAMPLING_KEYS.items()
        if isinstance(value := merged.get(key), int | float | str)
    }


def describe_model(name: str, settings: Mapping[str, Any]) -> str:
    """For example ``gpt-4o (temperature=0.7)``."""
    listed = ", ".join(f"{key}={value}" for key, value in sorted(settings.items()))
    return f"{name} ({listed})" if listed else name


def repeats_itself(settings: Mapping[str, Any]) -> bool:
    """Whether these settings give the same reply every time. A negative seed means a random one."""
    seed = settings.get("seed")
    fixed_seed = isinstance(seed, int) and seed >= 0
    return fixed_seed or settings.get("temperature") == 0 or settings.get("top_k") == 1
