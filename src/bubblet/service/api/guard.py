"""What every request passes before a route sees it: origin, token and size."""

import base64
import time
from contextlib import suppress
from dataclasses import dataclass

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bubblet.model.errors import HostError, InputError
from bubblet.model.text import format_size
from bubblet.service import page
from bubblet.service.addresses import is_loopback
from bubblet.service.api.metrics import Metrics
from bubblet.service.backends.refusals import Refusal
from bubblet.service.logs import log
from bubblet.service.tokens import ANYONE, Tokens

_OPEN_PATHS = (*page.FILES, "/healthz", "/v1/ping", "/openapi.json")
_OTHER_PAGE = "this service answers another web page only if its operator lists it with --allow-origin"
_ANSWER_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        b"frame-ancestors 'none'; form-action 'none'; base-uri 'none'",
    ),
]


@dataclass(frozen=True)
class Access:
    """Who may ask, and how much. `origins` are the other web pages that may, as `parse_origin` gives them."""

    tokens: Tokens | None
    max_body_bytes: int
    origins: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if "*" in self.origins and not self.tokens:
            raise InputError("--allow-origin '*' needs --tokens, or any web page could run programs here")


def refusal_response(refusal: Refusal) -> JSONResponse:
    headers = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else {}
    if refusal.status in (429, 503, 504):
        headers["Retry-After"] = "1"
    return JSONResponse(
        {"error": str(refusal), "code": refusal.code, **refusal.details}, refusal.status, headers
    )


class Guard:
    """ASGI middleware. It also turns exceptions into answers, and logs and counts each request."""

    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics) -> None:
        self._app = app
        self._tokens = access.tokens
        self._origins = access.origins
        self._max_body_bytes = access.max_body_bytes
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status, received = time.monotonic(), 499, 0

        async def counting_receive() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._check_size(received)
            return message

        async def marking_send(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_ANSWER_HEADERS]
            await send(message)

        if refusal := await self._serve(Request(scope), counting_receive, marking_send):
            await refusal_response(refusal)(scope, receive, marking_send)
        # The route's pattern, not the path: a query may hold a token, and a label needs few values.
        route, seconds = getattr(scope.get("route"), "path", "none"), time.monotonic() - began
        self._metrics.count_request(route, status, seconds)
        owner, method = scope.get("owner"), scope["method"]
        log("request", method=method, route=route, status=status, owner=owner, seconds=round(seconds, 4))

    async def _serve(self, request: Request, receive: Receive, send: Send) -> Refusal | None:
        try:
            self._check_origin(request)
            if request.scope["path"] not in _OPEN_PATHS:
                request.scope["owner"] = self._identify(request)
            self._check_size(int(request.headers.get("content-length", 0)))
            await self._app(request.scope, receive, send)
        except Refusal as refusal:
            return refusal
        except (InputError, HostError) as error:
            return Refusal.of(error)
        except ClientDisconnect:
            pass
        except Exception as error:
            log("fault", error=repr(error), traceback=True)
            return Refusal(500, "internal_error", "the service failed; its log has the details")
        return None

    def _check_origin(self, request: Request) -> None:
        """Keep out other web pages: by name if they rebind theirs to loopback, and otherwise by origin."""
        host = request.headers.get("host", "").lower()
        name = host.partition("]")[0][1:] if host.startswith("[") else host.partition(":")[0]
        if self._tokens is None and not is_loopback(name):
            raise Refusal(403, "forbidden", "without tokens, this service answers only to a loopback name")
        origin = request.headers.get("origin")
        if origin is not None and (origin in self._origins or "*" in self._origins):
            return
        foreign = origin is not None and origin.lower().partition("://")[2] != host
        embedded = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if foreign or (embedded and request.scope["path"] != "/"):
            raise Refusal(403, "forbidden", _OTHER_PAGE)

    def _identify(self, request: Request) -> str:
        if self._tokens is None:
            return ANYONE
        if token := _token_of(request):
            if owner := self._tokens.owner_of(token):
                return owner
            raise Refusal(401, "unauthorized", "the token is unknown or was revoked")
        raise Refusal(401, "unauthorized", "a token is needed: send it as `Authorization: Bearer TOKEN`")

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > self._max_body_bytes:
            raise Refusal(413, "too_large", f"a body may have up to {format_size(self._max_body_bytes)}")


def _token_of(request: Request) -> str | None:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return value.strip()
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = base64.b64decode(value).decode().partition(":")
            return password or user
    return request.headers.get("x-auth-token") or request.query_params.get("X-Auth-Token")
