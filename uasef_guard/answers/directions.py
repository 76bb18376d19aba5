"""The phrases of a sentence that say on which side, by which route, when and for how long.

They need no verb of advice and no number: "It goes under the skin", "Best before meals". Each keeps its
preposition, since "with food" is not "without food". Text is normalised.
"""

import re
from functools import cache

from uasef_guard.answers.medicines import word_list

_DETERMINER = r"(?:(?:a|an|the|your|her|his|their|each|every) )?"
_SIDE = re.compile(
    r"\b(?:left|right|bilateral(?:ly)?|unilateral(?:ly)?|ipsilateral|contralateral"
    r"|both(?= (?:eye|ear|side|arm|leg|knee|hip|hand|kidney|lung|breast|nostril)s\b| feet\b))\b"
    r"(?! (?:answer|option|choice|diagnosis|call|away|now|here|untreated|with|because)\b)"
)
_MEANS_CORRECT = re.compile(
    r"\b(?:is|s|be|seems|sounds|looks|all|not|thats|its) right\b(?! sided?\b)|^right\b$"
)
_SPAN = r"(?:minute|hour|day|night|week|fortnight|month|year)"
_TIME = re.compile(
    rf"\b(?:(?:for|lasts?|over|within|in|after|takes?) (?:about |at least |up to )?"
    rf"(?:an? |half an? |a few |a couple of |several |many "
    rf"|\d[\d.]*+ (?:(?:-|to) \d++ )?)?{_SPAN}s?"
    rf"|(?:once|twice|times) (?:a |/ )?(?:{_SPAN}|daily)"
    rf"|(?:every|each|alternate) (?:other |second |third )?{_SPAN}s?|fortnight|lifelong|life long|for life"
    r"|forever|indefinitely|permanently|overnight|(?:long|short) term|as (?:needed|required)"
    r"|right (?:away|now)|straight away|today|tonight|tomorrow"
    r"|an? \w+ (?:of )?(?:pill|tablet|capsule|puff|drop|dose|spray)s|an? (?:hand|cap|cup|\w*spoon)ful"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)days?)\b"
)


def sides_in(text: str) -> set[str]:
    return set(_SIDE.findall(_MEANS_CORRECT.sub("", text)))


def directions_in(text: str) -> set[str]:
    """Routes, meals and times, each with the word that leads to it."""
    return {*_TIME.findall(text), *(" ".join(found.groups()) for found in _led().finditer(text))}


@cache
def _led() -> re.Pattern[str]:
    routes, occasions = ("|".join(sorted(word_list(name))) for name in ("routes", "occasions"))
    return re.compile(
        rf"\b((?:by|via|through|into|under|onto)(?= {_DETERMINER}(?:{routes})\b)"
        rf"|(?:with|without|before|after|between|during|at|on)(?= {_DETERMINER}(?:{occasions})\b))"
        rf" {_DETERMINER}(\w+)"
    )
