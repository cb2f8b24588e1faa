"""The quality that a historian writes beside each reading: in words, or as a code of OPC's or of its own."""

import re
from collections.abc import Sequence

from manyview.io.labels import label_text

# As a value too, such a word says that there is no reading.
NO_READING = re.compile(
    r"bad|invalid|time ?out|no.?data|comm\w*.?(fail|err|loss)|not.?conn|offline|out.?of.?serv|schlecht", re.I
)
# A status such as "high" or "fail" describes the process, and must not hide its reading.
_DOUBTFUL = re.compile(
    r"uncertain|questionable|unsicher|(sensor|device).?fail|config\w*.?err|last.?(known|usable)|waiting.?for|"
    r"not.?accurate|sensor.?cal|units.?exceed|egu.?exceed|sub.?normal"
)
# In place of a usual code, these say that a column's codes are those of OPC DA or of OPC UA.
_DA, _UA = "192", "opc ua"
_DA_QUALITY_BITS = 0xC0
_DA_GOOD = {*range(192, 196), *range(216, 220)}
_DA_FAULTS = {*range(4, 36, 4), 64, 68, 80, 84, 88}
# UA's top two bits give the severity, and are both zero for a good reading.
_UA_UNCERTAIN = 1 << 30


def good_code(qualities: Sequence[str], commonest: str, is_quality: bool) -> str | None:
    """Return what marks a good reading among a column's distinct texts, or None if it has no codes of quality.

    A column that is only called a status must show by its codes that they are OPC's.
    """
    codes = [code for code in map(_code, qualities) if code is not None]
    if any(code < _UA_UNCERTAIN and code & 0xFF in _DA_GOOD for code in codes):
        return _DA
    if any(code >= _UA_UNCERTAIN or (code >= 1024 and not code & 0xFF) for code in codes):
        return _UA
    if not is_quality:
        return None
    return _DA if _code(commonest) in _DA_FAULTS else commonest


def is_opc(good: str | None) -> bool:
    return good in (_DA, _UA)


def is_code(text: str) -> bool:
    return text in ("true", "false") or _code(text) is not None


def is_bad(quality: str, good: str | None) -> bool:
    """Return whether a reading of this quality is bad or uncertain, given its column's `good_code`."""
    text = label_text(quality).casefold()
    if not is_code(text):
        return not text.startswith("good") and bool(NO_READING.search(text) or _DOUBTFUL.search(text))
    if is_opc(good) and (code := _code(text)) is not None:
        return code >= _UA_UNCERTAIN or (good == _DA and code & _DA_QUALITY_BITS != _DA_QUALITY_BITS)
    return good is not None and is_code(good) and text != good


def _code(text: str) -> int | None:
    """Return a code in decimal or hexadecimal digits, as the 32 bits that a signed one stands for."""
    if not re.fullmatch(r"-?\d{1,10}|0x[\da-f]{1,8}", text := label_text(text).casefold(), re.ASCII):
        return None
    return (int(text, 16) if "x" in text else int(text)) & 0xFFFFFFFF
