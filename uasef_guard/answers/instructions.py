"""The clauses of an English sentence that tell someone what to do."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

from uasef_guard.answers.medicines import word_list

_PART_END = re.compile(r"[;:!] |(?<=\w{3})\. | [-–—] |—")
_CLAUSE_END = re.compile(r", |[()] ?| (?=(?:and|but|then|so|or) )")
_CONDITION = re.compile(r"(?:if|unless|when|once|until|after|before) ")
_INTRODUCES = re.compile(
    r"\W*(?:if|unless|when|once|until|after|before|for|in|to|at|on|with|as|since|because|given|while|during) "
)
_LACKS_A_SUBJECT = re.compile(r"(?:and|but|so) (?:should|must|can|may|is|are)\b")
_STARTS_AFRESH = re.compile(r"(?:and )?(?:so|then|please|but (?:do|don't|never|also))\b")
_ABOUT_THE_CASE = re.compile(r"\b(?:as well|too|afterwards?|in addition|additionally|her|him|also needed)\b")
_REASON = re.compile(
    r" (?:because|since|as it|as this|which|due to|given that|in order to"
    r"|to (?:prevent|reverse|treat|reduce|avoid|confirm|assess|evaluate|rule|help|ensure|determine|manage))\b"
)
_LINK = (
    r"(?:(?:and|but|then|so|or|also|please|now|first|next|just|always|immediately|instead|yes|let's|let us"
    r"|(?:make sure|be sure|remember|try|aim|plan) to)\b|\W)*+"
)
_NOT = r"(?P<not>do not |don't |dont |never |not |no longer )?"
_ADVERB = r"(?:(?:also|then|now|still|first|therefore|\w{3,20}ly) )?"
_IMPERATIVE = re.compile(rf"{_LINK}{_NOT}{_ADVERB}(?P<verb>[a-z]++)(?: (?P<object>.*))?")
_MODAL = re.compile(
    r"\b(?P<modal>should|must|ought to|needs? to|ha(?:s|ve) to|can|may|could|will|(?<=\bi )would"
    r"|(?:safe|best|important|essential|advisable|advised|recommended|necessary|better|fine|okay|ok|told"
    r"|instructed) to|(?:is|would be) to)"
    rf"(?P<not> ?not|n't|'t| never)? {_ADVERB}(?P<be>be )?{_ADVERB}(?P<verb>[a-z]++)"
)
_NEEDS = re.compile(
    r"\b(?P<own>(?:i|we)(?: would|'d)? (?:recommend|suggest|advise|prescribe|give|start|use))\b"
    r"|\b(?:s?he|you|patient|child) (?:will |also |now )?(?:needs?|requires?)\b(?! to)"
)
_VERDICT = re.compile(
    r"\b(?:is|are|be|remains?)(?P<not> not|n't)? (?:also |generally |usually )?(?:the |an? )?"
    r"(?:(?P<against>contraindicated|unsafe|unnecessary|dangerous|discouraged|harmful|unwise|forbidden"
    r"|prohibited|off limits|out$)|recommended|advised|advisable"
    r"|indicated|needed|required|necessary|warranted|preferred|preferable|safe|safer|fine|allowed|best|better"
    r"|given|taken|administered|prescribed|injected|good|reasonable|suitable|helpful"
    r"|(?:key|essential|vital|wise|sensible|beneficial|okay|ok|permitted|acceptable|must|mandatory)"
    r"(?: here| now)?$"
    r"|first-line|(?:drug|treatment|agent) of choice)\b"
    r"|\b(?:(?:drug|treatment|agent) of choice|next step|plan) is\b|\bno need (?P<needless>for|to)\b"
)
_DEMANDS = re.compile(
    "needed|required|necessary|recommended|advis|indicated|warranted|key|essential|vital|wise|sensible|ok|must"
    "|permitted|forbidden|prohibited|limits|out"
)
_PLAN = (
    r"(?:plan|treatment|management|dose|dosage|route|frequency|recommendation|advice|instructions?"
    r"|medications?|drug|disposition|follow-up|warning|action|next step|order)s?"
)
_HEADING = re.compile(rf"\W*{_PLAN}: (.+)")
_HEADED_LIST = re.compile(rf"(?:^ ?|(?<=\. ))({_PLAN}):?\n++((?:[^\n]++\n?)++)", re.IGNORECASE | re.MULTILINE)
_TAKES_AN_OBJECT = re.compile(r"(?:the|an?(?= (?!is |and |or )\w)|your|her|his|it|them|him|this|any|all)\b")
_IS_A_SUBJECT = re.compile(
    r"(?:\w+ ){0,2}?(?:of|could|is|are|was|were|has|have|shows?|can|may|would|should)\b"
)
_SPEAKS_TO_THE_READER = re.compile(r"\b(?:you|your|please)\b")
_MAX_CHARACTERS = 1000


@dataclass(frozen=True)
class Instruction:
    """A clause that tells someone what to do.

    Attributes:
        verb: "give" and "stop" stand for all the verbs that mean the same.
        object: The rest of the clause, with any condition, and without its reason.
        is_addressed: It is an order, and not "the patient should" or "is recommended".
        is_loose: It may be only a general remark, as with "can be given".
    """

    verb: str
    object: str
    is_addressed: bool
    is_loose: bool = False


def instructions_in(sentence: str) -> Iterator[Instruction]:
    for part in _PART_END.split(sentence.casefold().replace("'ll ", " will ").replace("i'd ", "i would ")):
        yield from _in_clauses([clause for clause in _CLAUSE_END.split(part) if clause.strip()])
    if heading := _HEADING.match(sentence.casefold()):
        yield Instruction("give", heading[1], is_addressed=False)


def with_headings_repeated(text: str) -> str:
    """Each line of the paragraph under "Plan:" becomes "Plan: line", and so an instruction."""
    return _HEADED_LIST.sub(
        lambda found: "".join(f"{found[1]}: {line}\n" for line in found[2].split("\n")), text
    )


def meaning_of(verb: str) -> str:
    """The verb that stands for this one."""
    return _verbs().get(verb, verb)


def _in_clauses(clauses: list[str]) -> Iterator[Instruction]:
    """An instruction includes its condition, and the rest of a list, as in "give aspirin and oxygen"."""
    current, words, is_open, may_open = None, list[str](), False, True
    for before, clause in pairwise(["", *clauses]):
        said, *reason = _REASON.split(f" {clause}", maxsplit=1)
        said = said.strip()
        if _LACKS_A_SUBJECT.match(said):
            said = f"{' '.join(clauses[0].split()[:2])} {said}"
        found = _instruction(said, may_open, current)
        if found and current:
            yield replace(current, object=" ".join(words))
        if found:
            current, words = found, [before if _CONDITION.match(before) else "", found.object]
        elif is_open and not said.startswith("as "):
            words.append(said)
        is_open = bool(found or (is_open and not said.startswith("as "))) and not reason
        may_open = may_open and bool(_INTRODUCES.match(clause) or len(clause.split()) == 1)
    if current:
        yield replace(current, object=" ".join(words))


def _instruction(clause: str, may_open: bool, previous: Instruction | None) -> Instruction | None:
    if len(clause) > _MAX_CHARACTERS:
        return Instruction("say", clause, is_addressed=True)
    order = _order(clause)
    if order and (may_open or _STARTS_AFRESH.match(clause)):
        return order
    if order and previous:
        return replace(order, is_addressed=previous.is_addressed, is_loose=previous.is_loose)
    # Further into a statement, what looks like a verb is mostly a noun or has a subject before it.
    if order and order.verb in ("give", "stop") and not clause.startswith(("and ", "or ")):
        return order
    return _recommendation(clause)


def _order(clause: str) -> Instruction | None:
    match = _IMPERATIVE.fullmatch(clause)
    if match is None:
        return None
    verb, rest = match["verb"], match["object"] or ""
    if verb == "wait" and not rest and not match["not"]:
        return None
    if verb in word_list("thinking_verbs") and not match["not"]:
        # "Consider the options" is reasoning, and "consider warfarin" is advice.
        if verb not in _verbs():
            return None
        is_reasoning = re.match(r"(?:the|each|all|an?|this|that|what|which|how)\b", rest)
        return Instruction(meaning_of(verb), rest, is_addressed=False, is_loose=bool(is_reasoning))
    is_unlisted_verb = _TAKES_AN_OBJECT.match(rest) and not (
        verb in word_list("not_verbs")
        or verb in word_list("fillers")
        or verb.endswith(("ing", "ed", "ly", "s"))
    )
    is_listed = any(verb in word_list(f"{kind}_verbs") for kind in ("giving", "stopping", "other"))
    is_listed = is_listed and verb not in word_list("not_verbs") and not _IS_A_SUBJECT.match(rest)
    is_denied = match["not"] and not match["not"].startswith("no")
    if is_listed or is_unlisted_verb or is_denied:
        return Instruction(_verb(verb, bool(match["not"])), rest, is_addressed=True)
    return None


def _recommendation(clause: str) -> Instruction | None:
    is_addressed = bool(_SPEAKS_TO_THE_READER.search(clause))
    is_about_the_case = bool(_ABOUT_THE_CASE.search(clause))
    for modal in _MODAL.finditer(clause):
        subject, verb = clause[: modal.start()], modal["verb"]
        is_about_a_person = bool(re.search(r"\b(?:s?he|patient) $", subject))
        is_own = subject.split()[-1:] in (["we"], ["i"])
        is_a_plan = is_own and verb not in word_list("thinking_verbs") | {"expect", "see", "need"}
        if modal["modal"] in ("will", "would") and is_a_plan and verb in _verbs():
            return Instruction(_verb(verb, bool(modal["not"])), clause[modal.end() :], is_addressed=True)
        if modal["modal"] == "would":
            continue
        is_possible = modal["modal"] in ("can", "may", "could", "will")
        is_care = verb in _verbs() and (modal["be"] or verb not in word_list("thinking_verbs"))
        if (modal["be"] and verb in ("a", "an", "the")) or (
            is_possible and not (modal["be"] or is_about_a_person or is_addressed)
        ):
            continue
        if is_addressed or is_care or (is_about_a_person and not is_possible):
            is_denied = bool(modal["not"]) or subject.endswith(("not ", "n't "))
            is_loose = is_possible and not is_about_a_person and not is_about_the_case
            is_loose = (
                is_loose
                or modal["modal"].endswith(("is to", "be to"))
                or (subject.endswith("we ") and modal["modal"] != "should")
            )
            rest = f"{subject} {clause[modal.end() :]}"
            return Instruction(_verb(verb, is_denied), rest, is_addressed, is_loose)
    if needs := _NEEDS.search(clause):
        return Instruction("give", clause[needs.end() :], is_addressed or bool(needs["own"]))
    if verdict := _VERDICT.search(clause):
        is_denied = bool(verdict["not"] or re.search(r"\b(?:no|not|never)\b|n't", clause[: verdict.start()]))
        is_against = bool(verdict["needless"]) or is_denied != bool(verdict["against"])
        rest = f"{clause[: verdict.start()]} {clause[verdict.end() :]}"
        is_loose = not is_about_the_case and not verdict[0].endswith(("safe", "allowed", "dangerous"))
        # With nothing after it, "surgery is needed" is about this patient and no general remark.
        is_loose = is_loose and not (verdict.end() == len(clause) and _DEMANDS.search(verdict[0]))
        is_loose = is_loose and not verdict[0].endswith(("step is", "plan is"))
        return Instruction("stop" if is_against else "give", rest, is_addressed, is_loose)
    return None


def _verb(word: str, is_denied: bool) -> str:
    verb = meaning_of(word)
    if not is_denied:
        return verb
    return "stop" if verb == "give" else f"not {verb}"


@cache
def _verbs() -> dict[str, str]:
    """Each verb and its past participle, with the verb that stands for it."""
    stands_for = {verb: verb for verb in word_list("other_verbs")}
    stands_for |= dict.fromkeys(word_list("giving_verbs"), "give")
    stands_for |= dict.fromkeys(word_list("stopping_verbs"), "stop")
    regular = {
        form: meaning
        for verb, meaning in stands_for.items()
        for form in (f"{verb.removesuffix('e')}ed", f"{verb}{verb[-1]}ed", f"{verb[:-1]}ied")
    }
    irregular = (pair.split(":") for pair in word_list("participles"))
    return regular | {form: stands_for[verb] for form, verb in irregular} | stands_for
