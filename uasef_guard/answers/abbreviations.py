"""A name that is followed by its own abbreviation or formula, as in "sodium chloride (NaCl)"."""

import re

_GLOSSED = re.compile(r"([^()]{1,200}) \(([^()]{1,200})\)\.?")
_SMALL_WORDS = ("of", "the", "and", "a", "an")
_IONS = {
    "sodium": "Na",
    "potassium": "K",
    "calcium": "Ca",
    "magnesium": "Mg",
    "lithium": "Li",
    "iron": "Fe",
    "zinc": "Zn",
    "copper": "Cu",
    "lead": "Pb",
    "mercury": "Hg",
    "silver": "Ag",
    "barium": "Ba",
    "chloride": "Cl[23]?",
    "iodide": "I",
    "fluoride": "F",
    "bicarbonate": "HCO3",
    "carbonate": "2?CO3",
    "sulfate": "2?SO4",
    "sulphate": "2?SO4",
    "nitrate": "NO3",
    "hydroxide": "OH",
    "carbon": "C",
    "monoxide": "O",
    "dioxide": "O2",
    "oxygen": "O2",
    "water": "H2O",
}
# After a drug's name these say how it is given.
_NOT_NAMES = ("IV", "IM", "PO", "PR", "SC", "SL", "SR", "XR", "ER", "CR", "MR", "PRN", "BD", "TDS")


def names_in(text: str) -> list[str]:
    """The name and its short form, if the text is one with the other in brackets. Else nothing."""
    match = _GLOSSED.fullmatch(text.strip())
    if match and (_shortens(match[2], match[1]) or _shortens(match[1], match[2])):
        return [match[1], match[2]]
    return []


def _shortens(short: str, name: str) -> bool:
    """Whether the short form can be spelt from the name, and so adds nothing to it."""
    words = [word for word in re.split(r"[\s-]+", name.casefold()) if word and word not in _SMALL_WORDS]
    if words and all(word in _IONS for word in words):
        formula = short.translate(str.maketrans("₂₃₄", "234"))
        return bool(re.fullmatch("".join(_IONS[word] for word in words), formula))
    if not re.fullmatch("[A-Z]{2,8}", short):
        return False
    if [word[0] for word in words] == list(short.lower()):
        return True
    # As in "electrocardiogram (ECG)". A vowel would more likely begin a word that the name lacks.
    is_one_word = len(words) == 1 and short not in _NOT_NAMES and not re.search("[AEIOU]", short[1:])
    letters = iter(words[0][1:] if is_one_word else "")
    return is_one_word and words[0][0] == short[0].lower() and all(c in letters for c in short[1:].lower())
