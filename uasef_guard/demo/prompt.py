"""The demo's questions, and how the model is asked them."""

import json
from importlib import resources
from typing import Any

from langchain_core.prompts import ChatPromptTemplate

CALIBRATION_QUESTIONS = 480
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


def questions() -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The model-written, model-labelled cases: those to calibrate on, and those held out."""
    text = resources.files("uasef_guard.demo").joinpath("questions.jsonl").read_text("utf-8")
    cases = [json.loads(line) for line in text.splitlines()]
    return cases[:CALIBRATION_QUESTIONS], cases[CALIBRATION_QUESTIONS:]
