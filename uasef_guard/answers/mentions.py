"""The option that a piece of unmarked text begins with, by its label or by its words."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from uasef_guard.answers.instructions import instructions_in
from uasef_guard.answers.markup import unmarked
from uasef_guard.answers.medicines import word_list
from uasef_guard.answers.normalise import normalise
from uasef_guard.answers.options import Choices, NumberedChoices

_OPENING = r"""[\s"'“⟦>•✅✔]*+(?:- )?"""
_LABEL = re.compile(
    rf"{_OPENING}(?P<named>(?:(?:a|la) )?(?:option|choice|letter|opción|opção|letra|alternativa):? "
    r"|(?-i:la )|选项)?"
    r"""[(\[⟦]{0,2}(?P<label>[a-z]|\d{1,2})(?![^\W_\u3040-\ud7af]|['’+]\w|[-.,]\d|-\w|\+)["'”]?"""
    r"(?:(?P<closed>[)\]⟧]|[.:](?![^\W_])|[、。]|입니다|です| [-–—](?= ))[.:)\]⟧]*+)?",
    re.IGNORECASE,
)
_BREAK = re.compile(r"""[,;:.!](?= |$)|[。⟧"]| \(| [-–—] | (?:because|since|as|which|is|would|and|or) """)
_GOES_ON = re.compile(
    r",|;| ?(?:because|since|as|which"
    r"|(?:is|would be|seems) (?:the )?(?:correct|best|right|most|answer))\b|\(",
    re.IGNORECASE,
)
_JOINED = re.compile(
    r"[ ,;(]*+(?:(?:[/&或和]|(?:and/or|or|and|ou|o|y|oder|und|as well as|plus|but|though|possibly"
    r"|maybe|perhaps|probably|also|then|else)\b)[ ,]*+)*+",
    re.IGNORECASE,
)
_A_CHANCE = re.compile(r"^ ?\([^()]{0,40}\)(?= (?:or|and) |, [A-Z] \()")
# Chinese, Japanese and Korean set no space around a letter.
_IN_A_WORD = r"[^\W\u3040-\ud7af]|['-]"
_INLINE_LABEL = re.compile(r"(?:^| )\(?([A-Za-z])\) ")
# "E. Coli" names a germ, not option E.
SPECIES = re.compile(
    r"(?:coli|diff|difficile|pylori|influenzae|albicans|auris|glabrata|cereus|pertussis|burgdorferi|anthracis"
    r"|fragilis|henselae|tetani|botulinum|perfringens|jejuni|trachomatis|diphtheriae|faecalis|faecium"
    r"|histolytica|lamblia|vaginalis|fumigatus|baumannii|ducreyi|neoformans|krusei)\b",
    re.IGNORECASE,
)
# In "B. Clinically, it fits" a new sentence begins. "Splenomegaly" and "Polydactyly" are names.
_SENTENCE_ADVERB = re.compile(r"(?:\w+(?:(?<![ay])ly|wards?|wise)|Later|Next|Instead|Meanwhile), ")
_MAX_BREAKS = 12


@dataclass(frozen=True)
class Mention:
    """A place where a reply names an option.

    Attributes:
        letter: None if the text names several options, or one that isn't offered.
        rest: What follows on its line.
        closer: The punctuation after its label.
        has_label: The option's letter or number is there.
        has_words: The option's own words are there.
    """

    letter: str | None
    rest: str = ""
    closer: str = ""
    has_label: bool = False
    has_words: bool = False

    @property
    def is_whole_line(self) -> bool:
        return self.rest.strip(""" .!"'”)]}⟧,。""") in ("", "here")


class Options:
    """A question's options, ready to be found in a reply."""

    def __init__(self, choices: Choices) -> None:
        self.choices = choices
        self._labels = {letter: letter for letter in choices}
        if isinstance(choices, NumberedChoices):
            self._labels = {str(number): letter for number, letter in enumerate(choices, 1)}

    @cached_property
    def _words(self) -> dict[str, str]:
        return {letter: normalise(unmarked(text)) for letter, text in self.choices.items()}

    @cached_property
    def reach(self) -> int:
        """How much of a line a mention can take up, however it is spelt."""
        return 100 + 2 * min(max(map(len, self.choices.values())), 1000)

    def at_start_of(self, text: str) -> Mention | None:
        line = text[: 2 * self.reach].lstrip().partition("\n")[0]
        mention = self._one(line)
        if mention is None or mention.letter is None or mention.is_whole_line:
            return mention
        return Mention(None) if self._goes_on_to_another(mention) else mention

    def named_in(self, text: str) -> set[str]:
        """The options whose words or capital letter occur anywhere in the text."""
        said = f" {normalise(text)} "
        named = {letter for letter, words in self._words.items() if words and f" {words} " in said}
        return named | self.lettered_in(text)

    def lettered_in(self, text: str) -> set[str]:
        letters = re.findall(
            rf"(?<!{_IN_A_WORD})(?<![Vv]itamin )(?<!epatitis )(?!A [a-z]{{3}}|I )([A-Z])(?!{_IN_A_WORD})",
            text,
        )
        return self.choices.keys() & letters

    def _one(self, line: str) -> Mention | None:
        labelled, (letters, rest) = self._by_label(line), self._by_words(line)
        if not letters or (labelled and labelled.letter and (labelled.is_whole_line or labelled.has_words)):
            is_either = letters and labelled and labelled.letter not in letters
            return Mention(None) if is_either and isinstance(self.choices, NumberedChoices) else labelled
        if len(letters) > 1:
            return Mention(None)
        label = _LABEL.match(rest := re.sub(r"(?i)^ ?\((?:option|choice|answer) ", "(", rest))
        label = label if rest.lstrip().startswith("(") else None
        if label and label["closed"] and label["label"].upper() in self._labels:
            is_own = self._labels[label["label"].upper()] == letters[0]
            return Mention(letters[0] if is_own else None, rest[label.end() :], ")", True, True)
        return Mention(letters[0], rest, has_words=True)

    def _by_label(self, line: str) -> Mention | None:
        match = _LABEL.match(line)
        if match is None or match["label"].isdigit() != isinstance(self.choices, NumberedChoices):
            return None
        letter, closer = self._labels.get(match["label"].upper()), (match["closed"] or "").strip()
        rest = line[match.end() :].strip()
        bare = Mention(letter, rest, closer, has_label=True)
        if bare.is_whole_line:
            return bare
        is_set_off = bool(closer or match["named"] or rest[0] in ",(")
        named, after = self._by_words(rest.lstrip(",( "))
        if letter in named and (is_set_off or match["label"].isupper()):
            return Mention(letter, after.removeprefix(")"), closer, True, True)
        if not (is_set_off or _GOES_ON.match(rest) or self._goes_on_to_another(bare)):
            return None
        if closer == "." and (SPECIES.match(rest) or (rest[0].islower() and match["label"].isupper())):
            return None
        return Mention(None) if named or self._names_something_else(letter, rest, closer == ")") else bare

    def _by_words(self, line: str) -> tuple[list[str], str]:
        """The options with the longest words that the line begins with, and the rest of it."""
        line = line.lstrip("\"'“⟦ ")
        ends = [found.start() for found in _BREAK.finditer(line[: self.reach])][:_MAX_BREAKS]
        for end in sorted({*ends, len(line)}, reverse=True):
            said = normalise(line[:end]) if end <= self.reach else ""
            if letters := [letter for letter, words in self._words.items() if said and words == said]:
                kept = len(line[:end].rstrip(".!?,;: "))
                return letters, line[kept:]
        return [], line

    def _goes_on_to_another(self, mention: Mention) -> bool:
        """Whether a second option follows, as in "B or C", "B, C" and "a) ... b) ..."."""
        rest = _A_CHANCE.sub("", mention.rest)
        rest = rest[joined.end() if (joined := _JOINED.match(rest)) else 0 :]
        label, (named, after) = _LABEL.match(rest), self._by_words(rest)
        if label and self._labels.get(label["label"].upper(), mention.letter) != mention.letter:
            is_article = label["label"] in "aAI" and re.match(r" (?!or |and )\w", rest[label.end() :])
            if label["closed"] or not is_article:
                return True
        is_joined = bool(mention.rest[: len(mention.rest) - len(rest)].strip())
        if named and mention.letter not in named and is_joined and not after.startswith(" is"):
            return True
        following = _INLINE_LABEL.search(mention.rest) if mention.closer == ")" else None
        return bool(following and following[1].islower() and following[1].upper() != mention.letter)

    def _names_something_else(self, letter: str | None, rest: str, is_item: bool) -> bool:
        """Whether the words after a label are not its option's, as in "B. Gout". Misspellings are allowed."""
        name = re.split(r"[,;.(]", rest, maxsplit=1)[0].strip()
        words, own = normalise(name).split(), self._words.get(letter or "", "").split()
        is_a_name = name.isascii() and name[:1].isupper() and not name.isupper() and bool(own and words)
        is_a_name = is_a_name and (word_list("fillers") | word_list("not_verbs")).isdisjoint(words[:2])
        # After a full stop, a longer text may be the next sentence; after "B)" it stands for the option.
        if not is_a_name or _SENTENCE_ADVERB.match(rest) or (len(words) > 2 and not is_item):
            return False
        is_an_order = any(instructions_in(name))
        return not is_an_order and not any(get_close_matches(word, own, 1, 0.85) for word in words)
