"""Close connections whose client has stalled, so that they cannot use up the room for the others."""

from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_CONNECTIONS = 256
# A client has this long to send a request's headers, and may pause this long in its body or in reading the answer.
STALL_SECONDS = 10
_SLOWEST_BYTES_A_SECOND = 1024
# When there is no room, a connection that has stalled for this long gives up its place.
_GRACE_SECONDS = 1


class TimedConnection(HttpToolsProtocol):
    """uvicorn times only the pause between requests. This times every wait for the client.

    Each byte of a body puts the deadline off a little, so a client that trickles runs out of time too.
    """

    _stalls_at: float
    _unread: int

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._renew()
        self._timer = self.loop.call_at(self._stalls_at, self._check)
        if (excess := len(self.connections) - MOST_CONNECTIONS) > 0:
            others: Any = self.connections
            latest = self.loop.time() + STALL_SECONDS - _GRACE_SECONDS
            stalled = [other for other in others if other._stalls_at < latest and not other._is_being_answered()]
            for other in sorted(stalled, key=lambda other: other._stalls_at)[:excess]:
                other._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        if self.cycle and not self.cycle.response_complete:  # The body of a refused request earns no time.
            earned = len(body) / _SLOWEST_BYTES_A_SECOND
            self._stalls_at = min(self._stalls_at + earned, self.loop.time() + STALL_SECONDS)

    def on_response_complete(self) -> None:
        self._renew()
        super().on_response_complete()

    def _renew(self) -> None:
        self._stalls_at = self.loop.time() + STALL_SECONDS
        self._unread = self.transport.get_write_buffer_size()

    def _is_being_answered(self) -> bool:
        """Whether a whole request has come, and it is the client that waits."""
        cycle = self.cycle
        return bool(cycle and not (cycle.more_body or cycle.response_complete or self.flow.write_paused))

    def _check(self) -> None:
        if self._is_being_answered() or self.transport.get_write_buffer_size() < self._unread:
            self._renew()
        if self._stalls_at <= self.loop.time():
            self._drop()
        else:
            self._timer = self.loop.call_at(self._stalls_at, self._check)

    def _drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()
