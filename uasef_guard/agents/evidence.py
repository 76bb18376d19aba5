"""Whether a look-up found something. "There is none" is a finding; "I have nothing on that" is not."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from langchain_core.messages import ToolMessage
from pydantic_core import from_json

# A notice is short, or leads the text. Anything longer than this is read only by its start.
_MAX_STRUCTURE, _MAX_NOTICE, _MAX_DEPTH = 200_000, 300, 12

# The names of fields, in lower case and without separators.
_ERROR = re.compile(r"errors?(message|msg|code|description)?|err(msg)?|exception|fault")
_STATUS = re.compile(r"(http|response)?(status|state)(code)?|outcome|resourcetype")
_SUCCESS = re.compile(r"(is)?(ok|success(ful)?|found|exists)")
_COUNT = re.compile(
    r"(total|num|n|numberof)(results?|hits|items|records|elements|matches|found|rows|count)"
    r"|(results?|hit|item|record|match|row)count|total|count"
)
_PAYLOAD = re.compile(
    r"(search)?results?(list)?|data|items|hits|entry|entries|records|rows|matches|documents|docs|idlist|ids"
    r"|studies|articles|candidates|content|value|values|edges|nodes"
)
_ENVELOPE = re.compile(
    r"meta(data)?|header|responseheader|links?|self|next|prev(ious)?|pag(e|es|ing|ination)|(per|next)page\w*"
    r"|page(size|info|number)|limit|offset|cursor|hasmore|query\w*|q|search(term)?|request\w*|params|took"
    r"|elapsed\w*|timedout|shards|timestamp|(api)?version|source|disclaimer|warnings?|object|jsonrpc"
)
_FINE = re.compile(r"ok|success(ful)?|done|completed?|2\d\d|bundle", re.IGNORECASE)
_NOT_FINE = re.compile(
    r"error|fail(ed|ure)?|not.?found|no.?(results?|data|match(es)?)|zero.?results|empty|time.?out|unavailable"
    r"|[45]\d\d|operationoutcome",
    re.IGNORECASE,
)

_SOURCE = r"(?:service|server|api|database|request|connection|search|look-?up|query|tool|call|fetch|gateway)"
_TECHNICAL = (
    r"(?:http|network|client|internal|unexpected|unknown|fatal|system|validation|timeout|auth\w*|pars\w+|sql)"
)
_RECORD = (
    r"(?:data|results?|match(?:es)?|hits?|records?|rows?|entry|entries|items?|documents?|information|content"
    r"|articles?|monographs?|response|output)"
)
# Of these, having none is what the source says about the patient or the drug.
_FINDING = (
    r"(?:interaction|allerg|contraindication|abnormal|adverse|side.effect|growth|organism|pathogen|lesion"
    r"|fracture|mass|malignan|mutation|variant|antibod|sign|evidence of|difference|association|recall)"
)
_SPECIMEN = (
    r"(?:urine|blood|serum|plasma|stool|sputum|csf|fluid|sample|specimen|biopsy|culture|smear|swab|scan)"
)
_FAILURE = re.compile(
    rf"""^\W*(?:(?:an?|{_SOURCE}|{_TECHNICAL})[ ]){{0,3}}[\w.]*error\b[ ]*(?:[:(\]!-]|$|\d|code\b|occurred)
    | ^\W*(?:\w+[ ])?[\w.]*exception[ ]*[:(]
    | ^\W*(?:error[ ](?:while|\w+ing)\b|traceback\b|failed[ ]*(?::|$)|invalid\b|something[ ]went[ ]wrong)
    | ^\W*(?:(?:sorry|i|we|was|am|were)\W+)*
      (?:failed[ ]to|unable[ ]to|could[ ]?n.t|can[ ]?n?.t|did[ ]?n.t)[ ]
      (?:find|fetch|retrieve|connect|reach|load|get|locate|access|query|parse|process|complete|resolve|look)
    | \b(?:http(?:/[\d.]+)?|status(?:[ ]code)?)\W{{1,3}}[45]\d\d\b
    | \b(?:bad[ ](?:request|gateway)|internal[ ]server|too[ ]many[ ]requests|rate.limit(?:ed|[ ]exceeded)
      |unauthori[sz]ed|403[ ]forbidden|(?:access|permission)[ ]denied|quota[ ]exceeded|timed[ ]out|^timeout)\b
    | \b{_SOURCE}[ ](?:\w+[ ]){{0,2}}(?:failed|unavailable|unreachable|refused|reset|down|timeout)\b
    | \bcould[ ]?n.t[ ]be[ ](?:fetched|retrieved|loaded|reached|located)""",
    re.IGNORECASE | re.VERBOSE,
)
_NOTHING = re.compile(
    rf"""^\W*(?:sorry\W+)?(?:there[ ](?:is|are|was|were)[ ])?(?:no|0|zero)[ ]
      (?!(?:\w+[ -]){{0,3}}{_FINDING}\w*\b(?![ ]{_RECORD}))
      (?:(?:\w+[ ]){{0,2}}{_RECORD}\b|such\b|matching\b|.*\b(?:found|available|returned|matched|matches)\b)
      (?!.*\b{_SPECIMEN}\W*$)
    | \b(?:found|returned|gave|yielded|matched|has|have)[ ](?:nothing|(?:no|0|zero)[ ](?:\w+[ ])?{_RECORD})\b
    | (?:\bnot|n't)[ ](?:be[ ])?found\b(?![ ]to\b|.*\b{_SPECIMEN}\b)
    | (?:\bnot|n't)[ ](?:(?:match|return)[ ]any|exist\W*$|recogni[sz]ed\W*$|available\W*$)
    | \bnot[ ](?:listed[ ])?in[ ](?:the|our|this)[ ](?:\w+[ ])?(?:database|index|knowledge[ ]base)
    | ^\W*(?:nothing[ ](?:\w+[ ])?(?:found|matched)|unknown[ ]\w+[ ]*(?:[:'"]|$))
    | ^\W*empty[ ](?:result|response)""",
    re.IGNORECASE | re.VERBOSE,
)
_NULL = re.compile(r"\W*(?:null|none|nil|nan|undefined|n/a|unknown|empty)?\W*", re.IGNORECASE)
_EMPTY_XML = re.compile(r"<(count|total|hitcount)>0</|<error\b|<title>\W*(?:[45]\d\d|error)\b", re.IGNORECASE)


def is_evidence(result: ToolMessage, arguments: Iterable[Any] = ()) -> bool:
    """``arguments`` are the values that the tool was called with. Repeating them tells nothing."""
    blocks = result.content if isinstance(result.content, list) else [result.content]
    echoes = {str(value).casefold() for value in arguments}
    return result.status != "error" and any(_block_tells(block, echoes) for block in blocks)


def _block_tells(block: Any, echoes: set[str]) -> bool:
    if isinstance(block, dict) and block.get("type") != "text":
        return block.get("type") != "json" or _tells(block.get("json"), echoes)
    text = str(block.get("text", "") if isinstance(block, dict) else block).strip()
    if not text.strip("[]{}(), ") or (text.startswith("<") and _EMPTY_XML.search(text[: 10 * _MAX_NOTICE])):
        return False
    data = _parsed(text)
    is_null = (
        isinstance(data, str) and len(data) < _MAX_NOTICE and data.strip("+- ") and _NULL.fullmatch(data)
    )
    return not is_null and _tells(data, echoes)


def _parsed(text: str) -> Any:
    """LangChain gives a tool's result as JSON, or failing that as Python prints it."""
    for parse in (from_json, ast.literal_eval) if text[:1] in '[{("' and len(text) < _MAX_STRUCTURE else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return text


def _tells(data: Any, echoes: set[str], depth: int = 0) -> bool:
    if isinstance(data, str):
        opening = re.split(r"(?<=[.!?;])\s|\n", data.strip()[:_MAX_NOTICE])[0].rstrip(".")
        return bool(data.strip()) and not (_FAILURE.search(opening) or _NOTHING.search(opening))
    if depth > _MAX_DEPTH:
        return False
    if isinstance(data, dict):
        fields = {re.sub(r"[\W_]", "", str(name)).lower(): value for name, value in data.items()}
        return not (_reports_failure(fields) or _counts_nothing(fields)) and _has_content(
            fields, echoes, depth
        )
    if isinstance(data, list | tuple):
        # Some services answer with a row: the query or a count, and then a list for each column.
        columns = [item for item in data if isinstance(item, list | tuple)]
        return any(_is_record(item, depth + 1) for item in columns or data)
    return data is not None


def _is_record(item: Any, depth: int) -> bool:
    """In a list of results, a status or a count of 0 is about the patient, and not about the search."""
    if not isinstance(item, dict):
        return _tells(item, set(), depth)
    if any(_ERROR.fullmatch(str(name).lower()) and value for name, value in item.items()):
        return False
    return any(_tells(value, set(), depth + 1) for name, value in item.items() if name != "type")


def _reports_failure(fields: dict[str, Any]) -> bool:
    return any(
        (_ERROR.fullmatch(name) and value and value != "0")
        or (_STATUS.fullmatch(name) and _NOT_FINE.fullmatch(str(value)))
        or (name == "code" and "message" in fields and _NOT_FINE.fullmatch(str(value)))
        or (_SUCCESS.fullmatch(name) and value is False)
        or (name == "iserror" and value is True)
        for name, value in fields.items()
    )


def _counts_nothing(fields: dict[str, Any]) -> bool:
    """A count with a unit is a measurement."""
    is_zero = any(_COUNT.fullmatch(name) and value in (0, "0") for name, value in fields.items())
    return is_zero and not fields.keys() & {"unit", "units"}


def _has_content(fields: dict[str, Any], echoes: set[str], depth: int) -> bool:
    payloads = [value for name, value in fields.items() if _PAYLOAD.fullmatch(name)]
    if payloads:
        others = [v for n, v in fields.items() if isinstance(v, list) and not _ENVELOPE.fullmatch(n)]
        return any(_tells(value, echoes, depth + 1) for value in (*payloads, *others))
    return any(
        _tells(value, echoes, depth + 1)
        for name, value in fields.items()
        if not (_ENVELOPE.fullmatch(name) or _ERROR.fullmatch(name))
        and not (_STATUS.fullmatch(name) and _FINE.fullmatch(str(value)))
        and not (name in ("ok", "success") or (isinstance(value, str) and value.casefold() in echoes))
    )
