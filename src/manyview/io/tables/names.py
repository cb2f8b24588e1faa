"""What a column's name suggests."""

import re

_ID = re.compile(
    r"(.*[\s_.-])?(id|uuid|guid)|id[\s_].*|index|idx|#|no\.|nr\.?|"
    r"unnamed: ?\d+|__index_level_\d+__|row([\s_]?(no|number))?",
    re.I,
)
_CAMEL_ID = re.compile(r".*[a-z](Id|ID)")
_TIME = re.compile(
    r"(date|time|date[\s_/]?time|time[\s_]?stamp|ts|t|epoch|zeit|datum)([\s_]*(\(.*\)|\[.*\]|utc|m?s|sec))?", re.I
)
_SURE_TIME = re.compile(r"date|date[\s_/]?time|time[\s_]?stamp|datum", re.I)
_LABEL = re.compile(
    r"y|(.*[\s_.-])?(label|class|target|anomaly|anomalous|outlier|fault|faulty|failure|attack|fraud|defect|normal|"
    r"change_?point|outcome|diagnosis|truth)s?([\s_.-].*)?",
    re.I,
)


def is_id_name(name: str) -> bool:
    return bool(_ID.fullmatch(name) or _CAMEL_ID.fullmatch(name))


def is_time_name(name: str) -> bool:
    """`time` and `t` may also be a duration or a temperature."""
    return bool(_TIME.fullmatch(name))


def is_sure_time_name(name: str) -> bool:
    return bool(_SURE_TIME.fullmatch(name))


def is_label_name(name: str) -> bool:
    return bool(_LABEL.fullmatch(name))
