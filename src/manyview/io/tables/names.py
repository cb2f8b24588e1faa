"""What a column's name suggests."""

import re
from functools import lru_cache

_ID = re.compile(
    r"(.*[\s_.-])?(id|uuid|guid)|id[\s_].*|index|idx|#|no\.|nr\.?|"
    r"unnamed: ?\d+|__index_level_\d+__|row([\s_]?(no|number))?",
    re.I,
)
_CAMEL_ID = re.compile(r".*[a-z](Id|ID)")
_REFERENCE = re.compile(
    r"(.*[\s_.-])?(order|invoice|ticket|transaction|txn|receipt|serial|booking|customer|client|user|account|session|"
    r"event|record|case|claim|policy|job|lot|batch|shipment|tracking|ref(erence)?|doc(ument)?|trip|request|message|po)"
    r"[\s_.-]?(id|no\.?|nr\.?|num(ber)?|key|#)",
    re.I,
)
_CODE = re.compile(r"(.*[\s_.-])?(zip|post(al)?[\s_.-]?code|zip[\s_.-]?code|plz|fips)", re.I)
_TIME = re.compile(
    r"[_@]?(date|time|date[\s_/]?time|time[\s_]?stamp|ts|t|epoch|zeit(stempel)?|datum|x_value)"
    r"([\s_]*(\(.*\)|\[.*\]|utc|m?s|sec))?",
    re.I,
)
_SURE_TIME = re.compile(r"date|date[\s_/]?time|time[\s_]?stamp|datum", re.I)
_LABEL = re.compile(
    r"y|(.*[\s_.-])?(label|class|target|anomaly|anomalous|outlier|fault|faulty|failure|attack|fraud|defect|normal|"
    r"change_?point|outcome|diagnosis|truth)s?([\s_.-].*)?",
    re.I,
)
_VERDICT = re.compile(
    r"n?ok(ay)?|not[ _-]?ok|ng|n?io|pass(ed)?|fail(ed|ure)?|good|bad|(ab)?normal\.?|anomal(y|ous)|outlier|inlier|"
    r"fault[sy]?|healthy|broken|defect(ive)?|accept(ed)?|reject(ed)?|scrap|benign|malignant|malicious|attack|"
    r"fraud(ulent)?|legit(imate)?|spam|ham",
    re.I,
)
_NORMAL = re.compile(
    r"0|false|no(ne)?|ok(ay)?|io|pass(ed)?|good|normal\.?|inlier|healthy|benign|legit(imate)?|ham", re.I
)
_CALENDAR = {
    "year": "year yr yy yyyy jahr année annee año ano anno jaar rok år",
    "month": "month mon mo mnth mth monat mois mes mês mese maand",
    "day": "day dy dd dom dayofmonth tag jour día dia giorno dag",
    "day of year": "doy dayofyear yday jday julianday",
    "week": "week wk weekofyear quarter",
    "hour": "hour hr hh hourofday hourending stunde heure hora ora uur",
    "minute": "minute min mn mi minuto",
    "second": "second sec ss sekunde seconde segundo",
    "clock": "time hhmm hhmmss hrmn clock timeofday zeit uhrzeit",
}
_CALENDAR_PARTS = {word: part for part, words in _CALENDAR.items() for word in words.split()}
# Mo is also molybdenum, and `mon` Monday.
_PERIOD_PARTS = {
    word: part
    for word, part in _CALENDAR_PARTS.items()
    if part in ("year", "month", "week", "day", "day of year") and word not in ("mo", "mon")
} | {"quarter": "quarter", "qtr": "quarter", "quarterofyear": "quarter", "monthofyear": "month"}
_DATE_WORDS = {"date", "dt", "datum"}
_FILLER_WORDS = {"of", "no", "nr", "num", "number", "name", "iso", "calendar", "fiscal", *_DATE_WORDS}
# Beside these, a year or a month is a trait or a length of time, and does not say when the row was logged.
_TRAIT_WORDS = {
    *("model", "birth", "born", "build", "built", "construction", "manufacture", "vintage"),
    *("age", "tenure", "term", "gestation", "gestational", "per", "last"),
}
_TIME_WORDS = {
    *("time", "timestamp", "stamp", "ts", "date", "datetime", "epoch", "unix", "unixtime", "utc", "at", "zeit"),
    *("elapsed", "uptime", "millis", "micros", "seconds", "tick", "ticks", "clock", "logged", "created"),
}
_STEP_WORDS = {"cycle", "cycles", "step", "timestep", "sample", "frame", "iteration", "seq", "t", "zyklus"}
_UNIT_WORDS = {
    *("unit", "engine", "machine", "device", "asset", "serial", "subject", "patient", "run", "batch", "trial"),
    *("motor", "pump", "turbine", "battery", "cell", "vehicle", "station"),
}


def is_id_name(name: str) -> bool:
    return bool(_ID.fullmatch(name) or _CAMEL_ID.fullmatch(name))


def is_reference_name(name: str) -> bool:
    """Whether it is such as `InvoiceNo` or `orderid`: a number that is handed out, and measures nothing."""
    return bool(_REFERENCE.fullmatch(name))


def is_count_name(name: str) -> bool:
    """Whether it names only something that is numbered in turn, as `lot`, `week` and `cycle` do."""
    return is_reference_name(f"{name} no") or bool(calendar_part(name)) or name.casefold() in _STEP_WORDS


def is_lot_name(name: str) -> bool:
    return _words(name)[-1:] in (["lot"], ["batch"])


def is_code_name(name: str) -> bool:
    """A spreadsheet drops a postcode's leading zeros, and then only the name tells it from a quantity."""
    return bool(_CODE.fullmatch(name))


def is_time_name(name: str) -> bool:
    """`time` and `t` may also be a duration or a temperature."""
    return bool(_TIME.fullmatch(name))


def is_sure_time_name(name: str) -> bool:
    return bool(_SURE_TIME.fullmatch(name))


def is_label_name(name: str) -> bool:
    return bool(_LABEL.fullmatch(name))


def is_verdict(value: str) -> bool:
    """Whether a cell's word is one that labels are written in, such as OK or FAIL."""
    return bool(_VERDICT.fullmatch(value))


def means_normal(label: str) -> bool:
    return bool(_NORMAL.fullmatch(label))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower())


@lru_cache(maxsize=1024)
def calendar_part(name: str) -> str | None:
    """Returns "year", "month", "day", "hour" and so on for a name such as `Year`, `hr` or `Hour (UTC)`."""
    bare = re.sub(r"\(.*\)|\[.*\]", "", name)
    return None if re.search(r"\d", bare) else _CALENDAR_PARTS.get("".join(_words(bare)))


@lru_cache(maxsize=1024)
def period_part(name: str) -> tuple[str, str | None]:
    """Returns whose date a name is about, and which part of it: ("pickup", "month") for `pickup_month`.

    The part is "date" for a whole one, and None for any other name.
    """
    words = [] if re.search(r"\d", name) else _words(name)
    owners = [word for word in words if word not in _PERIOD_PARTS and word not in _FILLER_WORDS]
    own = [word for word in words if word not in owners and (word == "of" or word not in _FILLER_WORDS)]
    part = _PERIOD_PARTS.get("".join(own).removesuffix("of"))
    if not own and not _DATE_WORDS.isdisjoint(words):
        part = "date"
    return " ".join(owners), part if len(owners) <= 1 and _TRAIT_WORDS.isdisjoint(owners) else None


def is_trait_name(name: str) -> bool:
    return not _TRAIT_WORDS.isdisjoint(_words(name))


def hints_at_time(name: str) -> bool:
    """Such a name is not enough by itself: `cycle_time` is a duration."""
    return is_time_name(name) or not _TIME_WORDS.isdisjoint(_words(name))


def may_be_duration(name: str) -> bool:
    """Whether all that hints at a time in the name is a word such as that of `lap_time`."""
    return _TIME_WORDS.intersection(_words(name)) <= {"time", "zeit", "seconds", "at"}


def hints_at_steps(name: str) -> bool:
    return hints_at_time(name) or not _STEP_WORDS.isdisjoint(_words(name))


def hints_at_unit(name: str) -> bool:
    return is_id_name(name) or not _UNIT_WORDS.isdisjoint(_words(name))
