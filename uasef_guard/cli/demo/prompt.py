"""The demo's questions, and how the model is asked them."""

import json
from importlib import resources
from typing import Any, Literal

from langchain_core.prompts import ChatPromptTemplate

MAX_TOKENS = 16

# A small model keeps to short answers only when it is shown some.
PROMPT = ChatPromptTemplate(
    [
        ("system", "Answer in one to three words."),
        ("human", "Which joint connects the thigh to the pelvis?"),
        ("ai", "Hip"),
        ("human", "What is the medical term for chewing?"),
        ("ai", "Mastication"),
        ("human", "How many bones are in the wrist?"),
        ("ai", "8"),
        ("human", "{question}"),
    ]
)


_PARTS = {"choice": slice(0, 120), "calibration": slice(120, 480), "unseen": slice(480, None)}


def questions(part: Literal["choice", "calibration", "unseen"]) -> list[dict[str, Any]]:
    """Return one part of the questions. A model wrote them and their references.

    The model, the signal and the target were chosen on the "choice" part, because choosing them on the
    cases that set the threshold would weaken the guarantee.
    """
    text = resources.files("uasef_guard.cli.demo").joinpath("questions.jsonl").read_text("utf-8")
    return [json.loads(line) for line in text.splitlines()[_PARTS[part]]]
