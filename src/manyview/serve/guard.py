"""Who may call the service, and how much one request may ask."""

import base64
import hmac
import ipaddress
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request

from manyview.errors import InputError

TOKEN_VARIABLE = "MANYVIEW_TOKEN"
SHORTEST_TOKEN = 16
# Each goes in a header of its own, since Chromium reads only the first in a header.
CHALLENGES = ("Bearer", 'Basic realm="manyview"')


@dataclass(kw_only=True)
class Limits:
    body_bytes: int
    rows: int
    groups: int


def is_loopback(host: str) -> bool:
    """Judged by the text alone: what a name resolves to is up to whoever owns it."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_exposure(host: str, token: str | None) -> None:
    if token is not None and len(token) < SHORTEST_TOKEN:
        raise InputError(f"The token must have at least {SHORTEST_TOKEN} characters: openssl rand -hex 24 makes one.")
    if token is None and not is_loopback(host):
        raise InputError(
            f"Other machines could reach {host!r}, so it takes a token: set {TOKEN_VARIABLE}, or give `token_file`."
        )


def check_caller(headers: Headers, token: str | None) -> None:
    """Refuse a request without the token. With no token, refuse one that a web page has made the browser send."""
    host = headers.get("host", "localhost")
    if token is None and not is_loopback(_host_name(f"//{host}")):
        raise HTTPException(403, "Without a token, the service answers only under a loopback address or localhost.")
    if token is not None and not hmac.compare_digest(_offered(headers.get("authorization", "")), token.encode()):
        raise HTTPException(401, "Send the token as 'Authorization: Bearer TOKEN'.")
    # Behind a proxy, `Host` may not be the page's. A browser lets another site's page add a header only if the service
    # agrees beforehand, which it never does.
    is_own_page = "x-requested-with" in headers
    if (origin := headers.get("origin")) is not None and origin.partition("://")[2] != host and not is_own_page:
        raise HTTPException(403, "Requests from other sites' pages are refused.")


def _host_name(url: str) -> str:
    with suppress(ValueError):
        return urlsplit(url).hostname or ""
    return ""


def _offered(authorization: str) -> bytes:
    """A browser can send the token only as a password."""
    scheme, _, value = authorization.partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


async def bounded_body(request: Request, most: int) -> bytes:
    """Return the body. One that is too large is refused before it is read, or as soon as it turns out to be."""
    too_large = HTTPException(413, f"The body is larger than the limit of {most:,} bytes.")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    parts, size = [], 0
    async for part in request.stream():
        parts.append(part)
        if (size := size + len(part)) > most:
            raise too_large
    return b"".join(parts)
