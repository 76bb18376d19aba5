"""A specialty for a diagnosis code, by its chapter. This is a coarse routing, not a clinical judgement."""

import re
from collections.abc import Sequence

# The first range that holds a code's three-character category wins, so exceptions come before chapters.
_RANGES = {
    9: "038-038 intensive care; 001-139 infectious disease; 140-239 oncology; 240-279 endocrinology; "
    "280-289 hematology; 290-319 psychiatry; 320-359 neurology; 360-379 ophthalmology; 380-389 "
    "otolaryngology; 430-438 neurology; 390-459 cardiology; 460-519 pulmonology; 520-579 gastroenterology; "
    "580-593 nephrology; 594-608 urology; 610-629 gynecology; 630-679 obstetrics; 680-709 dermatology; "
    "710-739 rheumatology; 740-759 pediatrics; 760-779 neonatology; 780-799 internal medicine; 800-959 "
    "trauma surgery; 960-989 toxicology; 990-995 emergency medicine; 996-999 surgery; V22-V28 obstetrics; "
    "V29-V39 neonatology",
    10: "A40-A41 intensive care; I46-I46 intensive care; J80-J80 intensive care; J96-J96 intensive care; "
    "R57-R57 intensive care; R65-R65 intensive care; A00-B99 infectious disease; C00-D49 oncology; "
    "D50-D89 hematology; E00-E89 endocrinology; F01-F99 psychiatry; G00-G99 neurology; H00-H59 "
    "ophthalmology; H60-H95 otolaryngology; I60-I69 neurology; I00-I99 cardiology; J00-J99 pulmonology; "
    "K00-K95 gastroenterology; L00-L99 dermatology; M00-M99 rheumatology; N00-N29 nephrology; N30-N53 "
    "urology; N60-N98 gynecology; O00-O9A obstetrics; P00-P96 neonatology; Q00-Q99 pediatrics; R00-R99 "
    "internal medicine; S00-T34 trauma surgery; T36-T65 toxicology; T66-T79 emergency medicine; T80-T88 "
    "surgery; U07-U07 infectious disease; Z34-Z37 obstetrics; Z38-Z38 neonatology",
}
_CHAPTERS = {
    version: [(entry[:3], entry[4:7], entry[8:]) for entry in ranges.split("; ")]
    for version, ranges in _RANGES.items()
}
# ICD-9 files cardiac arrest, respiratory failure, shock and sepsis within wider categories.
_CRITICAL_9 = ("4275", "51881", "51882", "51884", "7855", "99591", "99592")


def specialty_of(codes: Sequence[str], version: int | None = None) -> str | None:
    """Return the specialty of the first code that has one. Raise ValueError for an invalid code.

    Some E and V codes exist in both ICD-9 and ICD-10. Without a ``version``, they take that of the other
    codes, or are skipped.
    """
    codes = [code.strip().upper() for code in codes]
    if not all(re.fullmatch(r"(?:\d{3}|[A-Z]\d[\dA-Z])[\dA-Z]?\.?[\dA-Z]{0,4}", code) for code in codes):
        raise ValueError("a code is neither ICD-9 nor ICD-10; write it as text, with its leading zeros")
    versions = [version or _evident_version(code) for code in codes]
    evident = set(versions) - {None}
    shared = evident.pop() if len(evident) == 1 else None
    found = (_specialty(code, own or shared) for code, own in zip(codes, versions, strict=True))
    return next(filter(None, found), None)


def _evident_version(code: str) -> int | None:
    if code[0].isdigit() or re.match(r"E9|E\d{3}\.", code):
        return 9
    return None if re.fullmatch(r"V[\d.]+|E[08]\d{2,3}", code) else 10


def _specialty(code: str, version: int | None) -> str | None:
    if version is None:
        return None
    if version == 9 and code.replace(".", "").startswith(_CRITICAL_9):
        return "intensive care"
    return next((name for low, high, name in _CHAPTERS[version] if low <= code[:3] <= high), None)
