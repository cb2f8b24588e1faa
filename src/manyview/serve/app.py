"""The HTTP paths, and the server that runs them."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib.resources import files
from typing import Any

import uvicorn
from jinja2 import Template
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from manyview.core.progress import log
from manyview.errors import InputError
from manyview.io.results.json_rows import as_json
from manyview.model.stream import TooManyGroupsError
from manyview.serve.bodies import form_rows, raw_rows
from manyview.serve.connections import MOST_CONNECTIONS, TimedConnection
from manyview.serve.guard import CHALLENGES, bounded_body, check_caller
from manyview.serve.openapi import describe
from manyview.serve.service import Service, StorageError

RELOAD_SECONDS = 0.5
# Larger requests are scored in a thread, so that /health answers meanwhile. For small ones that would cost more.
_INLINE_BYTES = 2**14
_FILE_TYPES = ("image/", "audio/", "application/octet-stream")

Endpoint = Callable[[Request], Awaitable[Response]]


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(as_json(content), status, headers, "application/json")


class _Paths:
    """Requests take turns at the service, in the order in which their bodies arrived."""

    def __init__(self, service: Service, token: str | None):
        self.service, self.token, self.turn = service, token, asyncio.Lock()

    def guarded(self, endpoint: Endpoint) -> Endpoint:
        async def answer(request: Request) -> Response:
            try:
                check_caller(request.headers, self.token)
                return await endpoint(request)
            except HTTPException as error:
                return self.refusal(request, error)
            except InputError as error:
                status = 429 if isinstance(error, TooManyGroupsError) else 422
                return self.refusal(request, HTTPException(status, str(error)))
            except StorageError as error:
                detail = f"{error} No row of the request is taken: send it again later."
                return self.refusal(request, HTTPException(503, detail, {"Retry-After": "5"}))
            except RecursionError:
                return self.refusal(request, HTTPException(422, "A row is nested too deeply."))
            except ClientDisconnect:
                return Response(status_code=400)

        return answer

    def refusal(self, _: Request, error: Any) -> Response:
        self.service.metrics.refusals.labels(error.status_code).inc()
        response = _json({"detail": error.detail}, error.status_code, error.headers)
        for challenge in CHALLENGES if error.status_code == 401 else ():
            response.headers.append("WWW-Authenticate", challenge)
        return response

    async def score(self, request: Request) -> Response:
        service, start = self.service, time.perf_counter()
        body, kind = await bounded_body(request, service.limits.body_bytes), request.headers.get("content-type", "")
        if kind.startswith("multipart/"):
            work = partial(
                service.score, await form_rows(request.headers, body, service.file_columns, service.limits.rows)
            )
        elif kind.startswith(_FILE_TYPES):
            work = partial(service.score, raw_rows(body, dict(request.query_params), service.file_columns))
        else:
            work = partial(service.score_json, body)
        async with self.turn:
            is_quick = len(body) <= _INLINE_BYTES and not service.file_columns
            response = _json(work() if is_quick else await run_in_threadpool(work))
        service.metrics.latency.observe(time.perf_counter() - start)
        return response

    async def events(self, request: Request) -> Response:
        try:
            after = int(request.query_params.get("after", 0))
        except ValueError:
            raise InputError("'after' takes the number of an event.") from None
        async with self.turn:
            recent = [event for event in self.service.recent_events if event["number"] > after]
            return _json({"open": self.service.stream.open_events, "recent": recent})

    async def health(self, _: Request) -> Response:
        if problem := self.service.storage_problem:
            return _json({"status": "failing", "warning": problem}, 503)
        return _json({"status": "ok"} | ({"warning": problem} if (problem := self.service.model_problem) else {}))

    async def metrics(self, _: Request) -> Response:
        async with self.turn:
            return Response(generate_latest(self.service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def openapi(self, _: Request) -> Response:
        return _json(self._description())

    async def docs(self, _: Request) -> Response:
        """A page of our own, since the usual ones load their scripts from the internet."""
        page = Template(files(__package__).joinpath("docs.html").read_text("utf-8"), autoescape=True)
        return HTMLResponse(page.render(self._description()))

    def _description(self) -> dict[str, Any]:
        stream = self.service.stream
        return describe(stream.reader.columns, stream.model.classifies, self.service.limits, self.token is not None)

    async def keep_house(self, stopping: asyncio.Event) -> None:
        """Load a changed model, and save the state, until the server stops."""
        while not stopping.is_set():
            try:
                if changed := await run_in_threadpool(self.service.changed_model):
                    async with self.turn:
                        await run_in_threadpool(self.service.switch_to, *changed)
                if self.service.stream.model.alarm.by_cause:
                    async with self.turn:
                        await run_in_threadpool(self.service.notice_silence)
                if self.service.wants_saving():
                    async with self.turn:
                        await run_in_threadpool(self.service.try_to_save)
            except InputError as error:
                log.warning(f"The state cannot be saved: {error}")
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), RELOAD_SECONDS)

    @asynccontextmanager
    async def lifespan(self, _: Starlette) -> AsyncIterator[None]:
        housekeeping = asyncio.create_task(self.keep_house(stopping := asyncio.Event()))
        yield
        stopping.set()
        await housekeeping


def new_app(service: Service, token: str | None) -> Starlette:
    paths = _Paths(service, token)
    pages = {"/events": paths.events, "/metrics": paths.metrics, "/openapi.json": paths.openapi, "/docs": paths.docs}
    routes = [
        Route("/score", paths.guarded(paths.score), methods=["POST"]),
        Route("/health", paths.health),
        Route("/", lambda _: RedirectResponse("docs")),
        *(Route(path, paths.guarded(endpoint)) for path, endpoint in pages.items()),
    ]
    return Starlette(routes=routes, lifespan=paths.lifespan, exception_handlers={HTTPException: paths.refusal})


def listen(host: str, port: int) -> socket.socket:
    """Return a socket that is listening already, so that a caller who reads the address is never refused."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on port {port} of {host}: {getattr(error, 'strerror', None) or error}."
        ) from None


def run(app: Starlette, listener: socket.socket) -> None:
    """Serve until a signal comes, and then answer the requests that have begun."""
    host, port = listener.getsockname()[:2]
    # Without this, a small answer's two writes wait 40 ms for an acknowledgement. Connections inherit it.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app,
        log_level="error",
        access_log=False,
        ws="none",
        loop="asyncio",
        http=TimedConnection,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MOST_CONNECTIONS + 1,
        timeout_graceful_shutdown=30,
    )
    server = uvicorn.Server(config)
    log.info(f"Listening on http://{f'[{host}]' if ':' in host else host}:{port}; /docs describes the rows to send.")
    server.run([listener])
