"""What every request must pass before it reaches a route: the token, the rate and the size."""

import hmac
import time
from typing import Any
from urllib.parse import parse_qs

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

MAX_BODY = 64 * 2**20
REQUESTS_PER_SECOND = 5000
_TOO_LARGE = f"The body is larger than the limit of {MAX_BODY // 2**20} MiB. Send smaller batches."


class Guard:
    def __init__(self, app: Any, token: str) -> None:
        self.app, self._token = app, token.encode()
        self._allowance, self._counted = float(REQUESTS_PER_SECOND), time.monotonic()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        headers, size = dict(scope["headers"]), 0

        async def receive_within_limit() -> Any:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > MAX_BODY:
                raise HTTPException(413, _TOO_LARGE)
            return message

        answer = self.app
        if not self._has_token(scope, headers):
            detail = "Send the token from service.json, as Authorization: Bearer TOKEN."
            answer = JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        elif not self._within_rate():
            detail = f"Over {REQUESTS_PER_SECOND:,} requests a second. Send fewer, larger ones."
            answer = JSONResponse({"detail": detail}, 429, {"Retry-After": "1"})
        elif int(headers.get(b"content-length", 0)) > MAX_BODY:
            answer = JSONResponse({"detail": _TOO_LARGE}, 413)
        await answer(scope, receive_within_limit, send)

    def _has_token(self, scope: Any, headers: dict[bytes, bytes]) -> bool:
        scheme, _, offered = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            offered = b""
            if scope["path"] == "/":  # a link cannot carry a header
                offered = (
                    parse_qs(scope["query_string"].decode("latin-1")).get("token", [""])[0].encode()
                )
        return hmac.compare_digest(offered, self._token)

    def _within_rate(self) -> bool:
        now = time.monotonic()
        earned = (now - self._counted) * REQUESTS_PER_SECOND
        self._allowance, self._counted = min(self._allowance + earned, REQUESTS_PER_SECOND), now
        if self._allowance < 1:
            return False
        self._allowance -= 1
        return True
