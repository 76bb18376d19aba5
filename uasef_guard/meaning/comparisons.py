"""Which of one question's answers agree: as written, or by meaning with each pair compared once."""

from collections.abc import Iterable, Sequence

from uasef_guard.answers.answer import Answer, without_advice
from uasef_guard.core.calls import Reply, Steps
from uasef_guard.meaning.matcher import Meaning
from uasef_guard.meaning.vetoes import are_incompatible

# Models read only the beginning of a long text, where two that differ may well be alike.
MAX_CHARACTERS = 1_000


class Comparisons:
    """The verdicts on the pairs of answers compared so far.

    Attributes:
        replies: The replies to each matcher's calls.
    """

    def __init__(self, question: str) -> None:
        self._question = question
        self._verdicts: dict[tuple[Meaning, str, str], bool | None] = {}
        self.replies: dict[Meaning, list[Reply]] = {}

    def make(self, match: Meaning, pairs: Iterable[tuple[Answer, Answer]]) -> Steps[None]:
        """Compare, in one round, those pairs that nothing cheaper settles."""
        wanted = {
            _key(match, a, b): (a.text, b.text) if a.key < b.key else (b.text, a.text)
            for a, b in pairs
            if self.is_open(match, a, b)
        }
        if wanted:
            verdicts, replies = yield from match.compare(self._question, list(wanted.values()))
            self._verdicts.update(zip(wanted, verdicts, strict=True))
            self.replies.setdefault(match, []).extend(replies)

    def is_open(self, match: Meaning, a: Answer, b: Answer) -> bool:
        return (
            not a.agrees_with(b)
            and _key(match, a, b) not in self._verdicts
            and all(0 < len(answer.text) <= MAX_CHARACTERS for answer in (a, b))
            and a.advice == b.advice
            and not are_incompatible(without_advice(a.key), without_advice(b.key))
        )

    def verdict(self, match: Meaning | None, a: Answer, b: Answer) -> bool | None:
        """Whether they agree; None if the matcher failed to say."""
        return a.agrees_with(b) or (match is not None and self._verdicts.get(_key(match, a, b), False))

    def supports(self, match: Meaning | None, opinion: Answer, draft: Answer) -> bool:
        """Whether an opinion agrees with all of the draft. Its own extra advice is never released."""
        return without_advice(opinion.key) == draft.key or bool(self.verdict(match, opinion, draft))

    def groups(self, match: Meaning | None, answers: Sequence[Answer | None]) -> list[str | None]:
        """For each answer, the key of the first in its group.

        An answer joins the first group with all of which it agrees. So "B" can't link "B) Metformin" to
        "B) Insulin", and a later answer never regroups earlier ones, which early stopping relies on.
        """
        if match is None and not any(answer and answer.label for answer in answers):
            return [answer.key if answer else None for answer in answers]
        groups: list[list[Answer]] = []
        leader: dict[str, str] = {}
        for answer in dict.fromkeys(filter(None, answers)):
            group = next((g for g in groups if all(self.verdict(match, answer, other) for other in g)), None)
            if group is None:
                groups.append(group := [])
            group.append(answer)
            leader[answer.key] = group[0].key
        return [leader[answer.key] if answer else None for answer in answers]


def _key(match: Meaning, a: Answer, b: Answer) -> tuple[Meaning, str, str]:
    return match, min(a.key, b.key), max(a.key, b.key)
