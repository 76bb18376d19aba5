"""The word lists of ``words.toml``, and the drugs that they recognise."""

import re
import tomllib
from collections.abc import Iterable
from functools import cache
from importlib import resources


@cache
def _lists() -> dict[str, str]:
    return tomllib.loads(resources.files("uasef_guard.answers").joinpath("words.toml").read_text("utf-8"))


@cache
def word_list(name: str) -> frozenset[str]:
    return frozenset(_lists()[name].split())


@cache
def _named() -> frozenset[str]:
    return word_list("drugs") | word_list("drug_classes")


@cache
def _stems() -> re.Pattern[str]:
    starts, ends = ("|".join(sorted(word_list(name))) for name in ("drug_prefixes", "drug_suffixes"))
    return re.compile(rf"(?:{starts})[a-z]{{3,30}}|[a-z]{{2,30}}(?:{ends})[aeo]?s?")


def medicines_in(words: Iterable[str]) -> set[str]:
    """The lower-case words that name a drug, or are formed like a generic name."""
    named, others, stems = _named(), word_list("not_drugs"), _stems()
    return {
        word
        for word in set(words) - others
        if word in named or word.removesuffix("s") in named or (len(word) > 5 and stems.fullmatch(word))
    }
