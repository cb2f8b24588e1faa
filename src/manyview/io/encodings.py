"""Bytes to text."""

from codecs import lookup


def encoding_of(data: bytes, otherwise: str | None = None) -> str:
    """Return UTF-8 if the bytes are valid in it, else `otherwise` or Windows-1252. Raises UnicodeError for neither."""
    from bs4.dammit import UnicodeDammit

    choices = ["utf-8", lookup(otherwise or "windows-1252").name]
    found = UnicodeDammit(data, user_encodings=choices).original_encoding
    if found not in choices:  # It would be a statistical guess.
        raise UnicodeError
    return found
