"""The service's OpenAPI description. It has the model's column names, and no value from its training data."""

from typing import Any

from manyview import __version__
from manyview.columns.fitted import FILE_KINDS
from manyview.model.live_input import InputColumn
from manyview.serve.guard import Limits

_TYPES: dict[str, dict[str, Any]] = {
    "number": {"type": ["number", "null"], "description": "A number, or null for an empty cell."},
    "numbers": {"type": ["array", "null"], "description": "The view's numbers, or null if it is missing."},
    "text": {"type": ["string", "number", "boolean", "null"], "description": "Text or a category."},
    "time": {"type": ["string", "number", "null"], "description": "A time, written as in the training data."},
    "image": {"type": ["string", "null"], "contentEncoding": "base64", "description": "An image file, in base64."},
    "sound": {"type": ["string", "null"], "contentEncoding": "base64", "description": "A sound file, in base64."},
}
_EXAMPLES = {"number": 0, "numbers": [], "text": "", "time": None, "image": "", "sound": ""}
_DETECTOR_RESULT = {
    "anomaly_score": ("number", "Higher is stranger."),
    "p_value": ("number", "The share of normal rows that are at least as strange."),
    "is_anomaly": ("integer", "1 if the row is flagged."),
    "top_view": ("string", "The view most at fault."),
    "reason": ("string", "What stands out in a flagged row."),
    "findings": ("array", "Only for pictures: the unusual places, strongest first, with left, top, right and bottom."),
    "late": ("boolean", "Only for a row that is earlier than its group's last. It joins no window or event."),
}
_CLASSIFIER_RESULT = {
    "prediction": ("string", "The likeliest class."),
    "probability": ("number", "That class's probability."),
    "p_value": ("number", "Small if the row is like none of the classes."),
}
_OTHER_PATHS = {
    "/events": "The open events, and the latest openings and closings; with ?after=NUMBER, those since that one.",
    "/health": "Whether the service can take rows: if not, the status is 503. It needs no token.",
    "/metrics": "Counts, latency and flag rates, for Prometheus.",
}


def describe(columns: dict[str, InputColumn], classifies: bool, limits: Limits, has_token: bool) -> dict[str, Any]:
    """Return the OpenAPI 3.1 document."""
    required = [name for name, column in columns.items() if column.required]
    row = {"type": "object", "properties": {n: _TYPES[c.kind] for n, c in columns.items()}, "required": required}
    results = _CLASSIFIER_RESULT if classifies else _DETECTOR_RESULT
    result = {name: {"type": [kind, "null"], "description": meaning} for name, (kind, meaning) in results.items()}
    example = [{name: _EXAMPLES[column.kind] for name, column in columns.items() if name != "id"}]
    content = {"application/json": {"schema": _list_of("Row") | {"maxItems": limits.rows}, "example": example}}
    if files := {n: {"type": "string", "format": "binary"} for n, c in columns.items() if c.kind in FILE_KINDS}:
        fields = {name: {"type": "string"} for name in columns} | files
        content["multipart/form-data"] = {"schema": {"type": "object", "properties": fields, "required": required}}
    refusals = {
        "400": "The body cannot be parsed.",
        "413": f"Over {limits.body_bytes:,} bytes or {limits.rows:,} rows.",
        "422": "A row is bad. The message names its column, and no row of the request is taken.",
        "429": f"Over {limits.groups:,} groups.",
        "503": "The disk is full, or there are too many connections. No row of the request is taken.",
    }
    answer = {
        "description": "A result per row, in order.",
        "content": {"application/json": {"schema": _list_of("Result")}},
    }
    score = {
        "summary": "Score rows.",
        "requestBody": {"required": True, "content": content},
        "responses": {"200": answer} | {status: {"description": why} for status, why in refusals.items()},
    }
    others = {p: {"get": {"summary": s, "responses": {"200": {"description": "OK"}}}} for p, s in _OTHER_PATHS.items()}
    return {
        "openapi": "3.1.0",
        "info": {"title": "manyview", "version": __version__},
        "paths": {"/score": {"post": score}, **others},
        "components": {
            "schemas": {"Row": row, "Result": {"type": "object", "properties": result}},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if has_token else [],
    }


def _list_of(schema: str) -> dict[str, Any]:
    return {"type": "array", "items": {"$ref": f"#/components/schemas/{schema}"}}
