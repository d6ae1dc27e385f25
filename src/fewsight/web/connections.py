"""Close the connections of clients that stall. uvicorn times out only those that are between requests."""

import asyncio

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

SECONDS_BETWEEN_CHECKS = 20
FEWEST_BYTES_BETWEEN_CHECKS = 20_000

_DETAIL = b'{"detail":"The request took too long to arrive. Send it again."}'
_TIMED_OUT = (
    b"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Type: application/json\r\n"
    b"Content-Length: %d\r\n\r\n%b" % (len(_DETAIL), _DETAIL)
)


class TimedConnection(H11Protocol):
    """An HTTP connection that ends if the client stalls in its headers, in its body or in reading.

    The time that the server itself takes over a request does not count.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._awaited: object = None
        self._received = self._unsent = 0
        self._check()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)

    def _check(self) -> None:
        """End the connection if it waits for the same thing as at the last check, and little has moved."""
        unsent, their_state = self.transport.get_write_buffer_size(), self.conn.their_state
        is_sending = their_state in (h11.IDLE, h11.SEND_BODY) and self.transport.is_reading()
        awaited = (self.cycle, their_state, bool(unsent)) if is_sending or unsent else None
        moved = self._received + abs(self._unsent - unsent)
        if awaited and awaited == self._awaited and moved < FEWEST_BYTES_BETWEEN_CHECKS:
            if self.conn.our_state is h11.SEND_RESPONSE and not unsent:
                self.transport.write(_TIMED_OUT)
            self.transport.abort()  # `close` would wait for the client to read
        self._awaited, self._received, self._unsent = awaited, 0, unsent
        self._timer = self.loop.call_later(SECONDS_BETWEEN_CHECKS, self._check)
