"""From a reply to a sample: what the model said, and the answer in it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from uasef_guard.answers import Answer, extract_answer
from uasef_guard.answers.extraction import names_an_answer
from uasef_guard.answers.question import QUESTION_NAMES, Question, text_of
from uasef_guard.answers.values import plain, strings_in
from uasef_guard.reply import Reply
from uasef_guard.signals.base import Sample


def read(reply: Reply, question: Question, extract: Callable[[Any], Any] | None) -> Sample:
    if reply.failure or reply.value is None:
        return Sample(reply, None, plain(reply.value, lenient=True))
    if extract is None:
        data = plain(_without_echoes(reply.value, question))
        return Sample(reply, extract_answer(data, question.choices), data)
    data = plain(_without_echoes(reply.value, question), lenient=True)
    # An empty reply is the model's failure, and shouldn't show up as a bug in the user's function.
    picked = None if isinstance(data, str) and not data.strip() else extract(reply.value)
    if isinstance(picked, Answer):
        return Sample(reply, picked, data)
    return Sample(reply, extract_answer(picked, question.choices) or extract_answer(picked), data)


def read_all(
    replies: Sequence[Reply], question: Question, extract: Callable[[Any], Any] | None
) -> list[Sample]:
    """Samples are often the very same text, which is then read once."""
    samples, by_text = [], dict[str, Sample]()
    for reply in replies:
        if reply.failure or not isinstance(reply.value, str):
            samples.append(read(reply, question, extract))
        elif known := by_text.get(reply.value):
            samples.append(Sample(reply, known.answer, known.data))
        else:
            samples.append(by_text.setdefault(reply.value, read(reply, question, extract)))
    return samples


def _without_echoes(output: Any, question: Question) -> Any:
    """A chain may pass its input along beside the answer, and an agent its transcript."""
    if not isinstance(output, Mapping):
        return output
    if isinstance(transcript := output.get("messages"), list) and transcript:
        is_all_there_is = not any(map(names_an_answer, map(str, output)))
        if is_all_there_is and isinstance(transcript[-1], BaseMessage):
            return transcript[-1] if (parsed := output.get("structured_response")) is None else parsed
    given = (
        question.asked
        if isinstance(question.asked, Mapping)
        else dict.fromkeys(QUESTION_NAMES, question.asked)
    )
    return {
        name: value
        for name, value in output.items()
        if name not in given or text_of(value) != text_of(given[name])
    }


def why_no_answer(draft: Sample, question: Question) -> str:
    if draft.reply.failure:
        return draft.reply.failure
    if question.choices and any(text.strip() for text in strings_in(draft.data)):
        return "the reply picks none of the options, or several"
    return "the reply is empty"
