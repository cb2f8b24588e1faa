"""Post each change of an event to Alertmanager or a chat webhook, in the background.

A webhook's URL is its password, so no part of it is ever put into a message or the state.
"""

import re
import time
from base64 import b64encode
from collections.abc import Sequence
from copy import deepcopy
from datetime import UTC, datetime
from http.client import HTTPException
from itertools import takewhile
from pathlib import Path
from threading import Condition, Thread
from typing import Any, Self
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from manyview.core.progress import log
from manyview.core.text import counted, shortened
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.results.json_rows import as_json, row_dicts
from manyview.model.events import Event
from manyview.model.live_events import change_text

MOST_UNSENT = 10_000
# Seconds to wait after each failure in a row. A run that is ending gives up in place of the last, long wait.
RETRY_SECONDS: tuple[float, ...] = (1, 2, 4, 300)
_TIMEOUT_SECONDS = 5
# These statuses blame the message, so trying it again would only hold up the others.
_BAD_MESSAGE = (400, 413, 422)
_LONGEST_TEXT = 1500

# Alertmanager resolves an alert that is not sent again, and tells nobody of one that ends before its next round.
_REFRESH_SECONDS, _LIFE_SECONDS, _SHORTEST_SECONDS = 60, 900, 360


class Webhook:
    """An address to post to. `given` is a URL, or a file that holds one."""

    def __init__(self, given: str):
        try:
            url = urlsplit(given if "://" in given else Path(given).read_text("utf-8").strip())
            is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except (OSError, ValueError):
            is_valid = False
        if not is_valid or not re.fullmatch("[!-~]+", url.geturl()):
            raise InputError("`notify` takes an http:// or https:// URL in plain ASCII, or a file that holds one.")
        self.is_alertmanager = url.path.rstrip("/").endswith("/api/v2/alerts")
        login, _, host = url.netloc.rpartition("@")
        self._url, self._headers = url._replace(netloc=host).geturl(), {"Content-Type": "application/json"}
        self._headers["User-Agent"] = "manyview"
        if login:
            self._headers["Authorization"] = f"Basic {b64encode(unquote(login).encode()).decode()}"

    def post(self, content: Any) -> int | str | None:
        """Return None, or what went wrong: an HTTP status, or the kind of error, whose text could hold the URL."""
        request = Request(self._url, as_json(content).encode(), self._headers)
        try:
            build_opener(_NoRedirect).open(request, timeout=_TIMEOUT_SECONDS).close()
        except HTTPError as error:
            error.close()
            return error.code
        except (OSError, ValueError, HTTPException) as error:
            cause = getattr(error, "reason", None)
            return type(cause if isinstance(cause, Exception) else error).__name__
        return None


class _NoRedirect(HTTPRedirectHandler):
    """A redirected POST becomes a GET, which would pass for a delivery."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Notifier:
    """Within a `with` block, a thread delivers what `send` is given, in order. Leaving the block waits for the rest.

    Args:
        webhook: Where to post.
        name: What the messages call the model.
        state: The `state` of an earlier notifier, whose unsent changes go first.

    Attributes:
        dropped: How many changes were refused by the receiver, or pushed out of a full queue.
    """

    def __init__(self, webhook: Webhook, name: str, state: dict[str, Any] | None = None):
        self._webhook, self._name, self.dropped = webhook, name, 0
        state = deepcopy(state) or {"unsent": [], "firing": {}, "refreshed_at": 0.0}
        self._unsent: list[Event] = state["unsent"]
        # For Alertmanager: each open event's labels, its latest change, and when it was first sent.
        self._firing: dict[str, dict[str, Any]] = state["firing"]
        self._refreshed_at: float = state["refreshed_at"]
        self._changed, self._is_ending = Condition(), False
        self._thread = Thread(target=self._deliver, name="notify", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._is_ending:
            self.close()

    def close(self) -> None:
        """Deliver what is left, unless the receiver goes on failing."""
        with self._changed:
            self._is_ending = True
            self._changed.notify()
        left = None
        while self._thread.is_alive() and left != self.unsent:  # Wait for as long as changes are going out.
            left = self.unsent
            self._thread.join(sum(RETRY_SECONDS[:-1]) + 2 * _TIMEOUT_SECONDS)
        if self.unsent:
            log.warning(f"{counted(self.unsent, 'notification')} could not be sent.")

    @property
    def unsent(self) -> int:
        return len(self._unsent)

    @property
    def state(self) -> dict[str, Any]:
        """What a later run needs to go on, as dicts, lists, numbers and text."""
        with self._changed:
            return {"unsent": list(self._unsent), "firing": dict(self._firing), "refreshed_at": self._refreshed_at}

    def check_none_lost(self, has_state: bool) -> None:
        """Once closed, raise if somebody has not been told and no later run will tell them."""
        if lost := self.dropped + (0 if has_state else self.unsent):
            raise InputError(f"The results are written, but `notify` did not deliver {counted(lost, 'message')}.")

    def send(self, changes: Sequence[Event]) -> None:
        """Queue events that each have a `status`, and return at once."""
        if not changes:
            return
        with self._changed:
            self._unsent += changes
            if (excess := self.unsent - MOST_UNSENT) > 0:
                del self._unsent[:excess]
                self.dropped += excess
                log.warning(f"Over {MOST_UNSENT:,} notifications are waiting, so the oldest are dropped.")
            self._changed.notify()

    def _deliver(self) -> None:
        failures = 0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unsent or self._is_ending or self._is_stale(), _REFRESH_SECONDS)
                change = self._unsent[0] if self._unsent else None
            if change is None and not self._is_stale():
                if self._is_ending:
                    return
                continue
            failure = self._refresh() if change is None else self._post(change)
            failures = 0 if failure is None else failures + 1
            if failure is not None:
                log.warning(f"A notification failed ({_described(failure)}), and will be tried again.")
                if not self._rest(failures):
                    return

    def _rest(self, failures: int) -> bool:
        """Wait before the next try, and return whether to make it."""
        if failures < len(RETRY_SECONDS):
            time.sleep(RETRY_SECONDS[failures - 1])
            return True
        with self._changed:
            if self._is_ending:
                return False
            self._changed.wait_for(lambda: self._is_ending, RETRY_SECONDS[-1])
        return True

    def _post(self, change: Event) -> int | str | None:
        key, now = as_json(_identity(change)), time.time()
        # Alertmanager knows an alert by its labels, so a later severity cannot change them.
        new: dict[str, Any] = {"labels": _labels(change, self._name), "since": now}
        alert: dict[str, Any] = self._firing.get(key, new) | {"change": change}
        is_alert, is_over = self._webhook.is_alertmanager, change["status"] == "closed"
        until = max(now, alert["since"] + _SHORTEST_SECONDS) if is_over else now + _LIFE_SECONDS
        failure = self._webhook.post([_alert(alert, until)] if is_alert else _chat_message(change, self._name))
        if failure in _BAD_MESSAGE:
            log.warning(f"A notification was refused ({_described(failure)}), and is dropped: {change_text(change)}")
        elif failure is not None:
            return failure
        with self._changed:
            self.dropped += failure is not None
            if self._unsent[0] is change:
                del self._unsent[0]
            if is_over:
                self._firing.pop(key, None)
            elif is_alert and failure is None:
                self._refreshed_at = self._refreshed_at if self._firing else now
                self._firing[key] = alert
        return None

    def _is_stale(self) -> bool:
        is_due = abs(time.time() - self._refreshed_at) >= _REFRESH_SECONDS
        return self._webhook.is_alertmanager and bool(self._firing) and is_due

    def _refresh(self) -> int | str | None:
        now = time.time()
        # Under cron, an alert has to outlast the gap between runs.
        until = now + max(_LIFE_SECONDS, 3 * (now - self._refreshed_at))
        if (failure := self._webhook.post([_alert(alert, until) for alert in self._firing.values()])) is None:
            self._refreshed_at = now
        return failure


def notify_of_table(webhook: Webhook, name: str, events: dict[str, Array]) -> Notifier:
    """Post the opening and the end of each event of a whole file, and return the closed notifier."""
    with Notifier(webhook, name) as notifier:
        notifier.send([{"status": status} | event for event in row_dicts(events) for status in ("open", "closed")])
    return notifier


def _described(failure: int | str) -> str:
    return f"HTTP status {failure}" if isinstance(failure, int) else failure


def _identity(change: Event) -> dict[str, Any]:
    """Return what stays the same through an event's life: its places, which come before its start, and its id."""
    names = [*takewhile(lambda name: name not in ("start", "reason"), change), "start", "event"]
    return {name: change[name] for name in names if name in change and name not in ("status", "severity")}


def _labels(change: Event, name: str) -> dict[str, str]:
    severity = {"severity": change["severity"]} if "severity" in change else {}
    return _fields({"model": name} | _identity(change) | severity | {"alertname": "ManyviewEvent"})


def _fields(values: dict[str, Any]) -> dict[str, str]:
    """Alertmanager takes only text, under names of ASCII letters, digits and underscores."""
    return {re.sub(r"^(?=\d)|\W", "_", name, flags=re.A) or "_": str(value) for name, value in values.items()}


def _alert(alert: dict[str, Any], until: float) -> dict[str, Any]:
    """Times are the clock's, since the rows' own may be long past, or have no zone."""
    starts, ends = (datetime.fromtimestamp(moment, UTC).isoformat() for moment in (alert["since"], until))
    annotations = _fields(alert["change"] | {"summary": change_text(alert["change"])})
    return {"labels": alert["labels"], "annotations": annotations, "startsAt": starts, "endsAt": ends}


# Inside backticks, and without Slack's angle brackets, a user's text can make no link and call nobody.
_PLAIN = str.maketrans({"`": "'", "<": "\N{FULLWIDTH LESS-THAN SIGN}", ">": "\N{FULLWIDTH GREATER-THAN SIGN}"})


def _chat_message(change: Event, name: str) -> dict[str, Any]:
    text = shortened(" ".join(f"{name}: {change_text(change)}".split()), _LONGEST_TEXT).translate(_PLAIN)
    return {"text": f"`{text}`", "model": name, "event": change}
