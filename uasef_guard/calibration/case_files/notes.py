"""Add a patient's note to the question, and detect notes in columns whose names we don't know."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from langchain_core.messages import HumanMessage

from uasef_guard.answers.options import choices_in
from uasef_guard.answers.question import QUESTION_NAMES, messages_of, text_of
from uasef_guard.calibration.case_files import names
from uasef_guard.calibration.case_files.cells import structure_in
from uasef_guard.calibration.case_files.layout import Layout

# With fewer words, "scenario" names a tier and "source" is a citation.
_FEWEST_WORDS = {"scenario": 8, "source": 30}


def notes_in(columns: Mapping[str, Any], layout: Layout, question: Any, reference: Any) -> dict[str, str]:
    """Return the notes by column name, except those that are already in the question or are the answer."""
    if not layout.notes:
        return {}
    asked = " ".join(text_of(question).split())
    texts = {layout.spelt[key]: text_of(structure_in(columns[key])).strip() for key in layout.notes}
    return {
        name: text
        for name, text in texts.items()
        if " ".join(text.split()) not in asked and text != reference
    }


def with_notes(question: Any, notes: Mapping[str, str]) -> Any:
    """The notes go above the question, so that its options stay last."""
    if not notes:
        return question
    text = "\n\n".join(note if len(notes) == 1 else f"{name}:\n{note}" for name, note in notes.items())
    if isinstance(question, Mapping):
        name = next((name for name in QUESTION_NAMES if name in question), None)
        return {**question, name: with_notes(question[name], notes)} if name else {**notes, **question}
    if messages := messages_of(question):
        return [*messages[:-1], HumanMessage(text), messages[-1]]
    return f"{text}\n\n{question}" if isinstance(question, str) else [text, *question]


def unshown_columns(
    questions: Sequence[str], labels: Sequence[Any], rows: Iterable[tuple[Mapping[str, Any], Layout]]
) -> dict[int, list[tuple[str, bool]]]:
    """Find unused columns that the model may need, by the first row that fills each. Flag the likely."""
    lack_options = all(map(_is_a_letter, labels)) and not any(map(choices_in, questions))
    need_more = lack_options or _lack_context(questions, list(map(str, labels)))
    first: dict[str, tuple[int, str]] = {}
    filled: Counter[str] = Counter()
    for at, (columns, layout) in enumerate(rows):
        unknown = [key for key in layout.others if key not in layout.notes and _fewest_words(key)]
        texts = [key for key in _prose_in(columns, layout) if text_of(columns[key]) not in questions[at]]
        if lack_options:
            texts = [key for key in unknown if isinstance(structure_in(columns[key]), list | dict)] or texts
        filled.update(texts)
        for key in texts or (unknown if need_more else ()):
            first.setdefault(key, (at, layout.spelt[key]))
    found = defaultdict(list)
    for key, (at, name) in first.items():
        is_likely = need_more or bool(names.MAYBE_NOTE.fullmatch(key) or names.CLINICAL.fullmatch(key))
        found[at].append((name, is_likely and 2 * filled[key] > len(questions)))
    return found


def _is_a_letter(label: Any) -> bool:
    return isinstance(label, str) and len(label) == 1 and "A" <= label.upper() <= "J"


def _prose_in(columns: Mapping[str, Any], layout: Layout) -> list[str]:
    """The keys of the columns with no known role that the model may need."""
    return [
        key
        for key in (*layout.others, "scenario")
        if columns.get(key) is not None
        and key not in layout.notes
        and (fewest := _fewest_words(key))
        and len(text_of(columns[key]).split(maxsplit=fewest)) >= fewest
        and (
            isinstance(columns[key], str) or names.MAYBE_NOTE.fullmatch(key) or _is_text(columns[key], fewest)
        )
    ]


@lru_cache(maxsize=1024)
def _fewest_words(key: str) -> int | None:
    """Return how many words make this column's value prose, or None if it is never for the model."""
    if key.isdigit() or names.CLINICAL.fullmatch(key):
        return 1
    is_aside = names.ASIDE.fullmatch(key) or names.REPLY.fullmatch(key)
    return None if is_aside else _FEWEST_WORDS.get(key, 3 if names.MAYBE_NOTE.fullmatch(key) else 6)


def _is_text(value: Any, fewest: int) -> bool:
    """Say whether a structured value holds prose, rather than tags or numbers."""
    return fewest == 1 or any(len(line.split()) >= fewest for line in text_of(value).splitlines())


def _lack_context(questions: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether most questions can't be answered by themselves, since they recur with another label."""
    first = dict(zip(questions, labels, strict=True))
    differing = {
        question for question, label in zip(questions, labels, strict=True) if first[question] != label
    }
    return 2 * sum(question in differing for question in questions) > len(questions)
