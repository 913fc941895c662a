"""The application: every route, behind the guard."""

from importlib import metadata, resources
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from bubblet.service import page
from bubblet.service.api import routes, sandbox_schema, sandboxes
from bubblet.service.api.admission import Service
from bubblet.service.api.bodies import explain
from bubblet.service.api.guard import Access, Guard, refusal_response
from bubblet.service.api.schema import RunRequest
from bubblet.service.backends.refusals import Refusal
from bubblet.service.compat.judge0 import routes as judge0
from bubblet.service.compat.sandbox_fusion import code, jupyter


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds what FastAPI cannot see: the bodies that routes parse themselves, and the guard's tokens."""
        if self.openapi_schema:
            return self.openapi_schema
        document = super().openapi()
        for model in (RunRequest, *sandbox_schema.REQUESTS):
            request = model.model_json_schema(ref_template="#/components/schemas/{model}")
            document["components"]["schemas"] |= request.pop("$defs", {}) | {model.__name__: request}
        schemes = {name: {"type": "http", "scheme": name} for name in ("bearer", "basic")}
        document["components"]["securitySchemes"] = schemes
        document["security"] = [{name: []} for name in schemes]
        return document


def create_app(service: Service, access: Access) -> FastAPI:
    app = _Application(
        title="bubblet",
        version=metadata.version("bubblet"),
        docs_url=None,  # FastAPI's own pages load their scripts from elsewhere
        redoc_url=None,
        exception_handlers={RequestValidationError: _invalid, HTTPException: _no_route},
    )
    app.state.service = service
    app.include_router(routes.router)
    app.include_router(sandboxes.router)
    for compatible in (code.router, jupyter.router, judge0.router):
        app.include_router(compatible, include_in_schema=False)
    for path in page.FILES:
        app.add_api_route(path, _page, include_in_schema=False)
    app.add_middleware(Guard, access=access, metrics=service.metrics)
    if access.origins:  # outside the guard: a preflight carries no token, and a page must see refusals too
        app.add_middleware(
            CORSMiddleware,
            allow_origins=access.origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Location", "Retry-After"],
        )
    return app


async def _page(request: Request) -> Response:
    name, media_type = page.FILES[request.scope["path"]]
    return Response((resources.files(page) / name).read_bytes(), media_type=media_type)


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    return refusal_response(Refusal(422, "invalid_request", explain(error.errors())))


async def _no_route(_: Request, error: HTTPException) -> Response:
    response = refusal_response(Refusal(error.status_code, "no_route", error.detail))
    response.headers.update(error.headers or {})
    return response
