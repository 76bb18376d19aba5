"""The word lists of ``words.toml``, and the drugs that they recognise."""

import re
import tomllib
from collections.abc import Iterable
from functools import cache
from importlib import resources

_ENDING = re.compile(r"(?<=...)(?:e?s|e|ed|ing|ions?|ive|(?:al)?ly|al)$")


@cache
def _lists() -> dict[str, str]:
    return tomllib.loads(resources.files("uasef_guard.answers").joinpath("words.toml").read_text("utf-8"))


@cache
def word_list(name: str) -> frozenset[str]:
    return frozenset(_lists()[name].split())


def has_stem(name: str, words: Iterable[str]) -> bool:
    """Whether a word is on the list, bare or with an ending."""
    return any(not word_list(name).isdisjoint((word, _ENDING.sub("", word))) for word in words)


@cache
def _stems() -> re.Pattern[str]:
    starts, ends = ("|".join(sorted(word_list(name))) for name in ("drug_prefixes", "drug_suffixes"))
    return re.compile(rf"(?:{starts})[a-z]{{3,30}}|[a-z]{{2,30}}(?:{ends})[aeo]?s?")


def medicines_in(words: Iterable[str]) -> set[str]:
    """The lower-case words that name a drug, or are formed like a generic name."""
    drugs, classes, stems = word_list("drugs"), word_list("drug_classes"), _stems()
    return {
        word
        for word in set(words) - word_list("not_drugs")
        if any(form in drugs or form in classes for form in (word, word.removesuffix("s")))
        or (len(word) > 5 and stems.fullmatch(word))
    }
