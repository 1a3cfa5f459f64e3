"""The routes."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response, Security
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json
from starlette.types import ASGIApp, Receive, Scope, Send

from journeys.errors import InputError
from journeys.serving import decider as live
from journeys.serving.http import bodies
from journeys.serving.http.access import check_access
from journeys.serving.http.batcher import Batcher
from journeys.serving.http.handler import Handler
from journeys.serving.http.metrics import Metrics
from journeys.serving.ledger import LedgerUnavailable, Outcome, UnknownDecision
from journeys.serving.rankings import Rankings, RankRequest
from journeys.serving.reload import Watch
from journeys.version import VERSION

WATCH_SECONDS = 0.5  # between checks for a new model or rules
HEALTH_PATIENCE = 7.0  # seconds; two attempts
LONGEST_KEY = 256
_RETRY = {"Retry-After": "1"}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "With the same key and customer, a retry gets the same decision.",
    "schema": {"type": "string", "maxLength": LONGEST_KEY},
}
log = logging.getLogger("journeys")


def make_app(decider: live.Decider | Rankings, token: str | None = None) -> ASGIApp:
    metrics = Metrics()
    handler = Handler(decider, metrics)
    decisions, outcomes = Batcher(handler.decide_each), Batcher(handler.record)
    rankings, events = Batcher(handler.rank_each), Batcher(handler.track, together=32)
    batches, checks = Batcher(handler.decide_batches, together=1), Batcher(handler.check)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watching = asyncio.create_task(_keep_fresh(decider.watch))
        yield
        watching.cancel()

    app = FastAPIOffline(
        title="journeys",
        version=VERSION,
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # or the page calls a public validator
        telemetry={"auto_configure": False},
    )
    guarded: dict[str, Any] = {
        "dependencies": [Security(HTTPBearer(auto_error=False))]
        if token
        else [],  # for the docs page
        "responses": {status: {"model": bodies.Problem} for status in ("4XX", 503)},
    }

    def post(path: str, body: type[bodies.Body], answer: type, keyed: bool = True) -> Callable:
        extra = bodies.documented(body) | ({"parameters": [_KEY]} if keyed else {})
        return app.post(path, response_model=answer, openapi_extra=extra, **guarded)

    @post("/decisions", bodies.DecisionRequest, bodies.DecisionAnswer)
    async def decide(request: Request) -> Response:
        """The action for one customer. It is in the ledger before it is answered."""
        started = time.perf_counter()
        check_access(request, token)
        body = await bodies.parse(request, bodies.DecisionRequest)
        asked = live.Request(body.customer, body.features, _key(request), body.events)
        decision = await decisions.submit(asked)
        metrics.seconds.observe(time.perf_counter() - started)
        return _json(decision.flat())

    @post("/decisions/batch", bodies.BatchRequest, bodies.BatchAnswer)
    async def decide_batch(request: Request) -> Response:
        """Many decisions, in order: all of them or none."""
        check_access(request, token)
        body, key = await bodies.parse(request, bodies.BatchRequest), _key(request)
        requests = [
            live.Request(each.customer, each.features, key, each.events) for each in body.decisions
        ]
        made = await batches.submit(requests)
        return _json({"decisions": [decision.flat() for decision in made]})

    @post("/rankings", bodies.RankingRequest, bodies.RankingAnswer)
    async def rank(request: Request) -> Response:
        """A ranker's best k of one customer's candidates. They are in the ledger when answered."""
        check_access(request, token)
        body = await bodies.parse(request, bodies.RankingRequest)
        placings = await rankings.submit(RankRequest(**dict(body), key=_key(request)))
        whole = {
            name: getattr(placings[0], name) if placings else None
            for name in ("decision_id", "pathway")
        }
        items = [{"position": each.position, "item": each.item} for each in placings]
        return _json(whole | {"items": items})

    @post("/outcomes", bodies.OutcomeRequest, bodies.OutcomeAnswer, keyed=False)
    async def record_outcome(request: Request) -> Response:
        """What followed a decision, or what a customer did. Different outcomes add up."""
        check_access(request, token)
        body = await bodies.parse(request, bodies.OutcomeRequest)
        new = await outcomes.submit(Outcome(**dict(body)))
        return _json({"outcome_id": body.outcome_id, "new": new})

    @post("/v1/track", bodies.TrackRequest, bodies.TrackAnswer, keyed=False)
    async def track(request: Request) -> Response:
        """An event as Segment sends it, as an outcome. A repeated `messageId` changes nothing."""
        body = await bodies.parse(request, bodies.TrackRequest)
        check_access(request, token, body.write_key)
        [result] = results = await events.submit([body.model_extra or {}])
        answer = _tally(results, metrics)
        if isinstance(result, InputError):
            raise result
        return _json(answer)

    @post("/v1/batch", bodies.TrackBatchRequest, bodies.TrackAnswer, keyed=False)
    async def track_batch(request: Request) -> Response:
        """Many such events. A bad one is listed, and costs the others nothing."""
        body = await bodies.parse(request, bodies.TrackBatchRequest)
        check_access(request, token, body.write_key)
        answer = _tally(await events.submit(body.batch), metrics)
        if answer.rejected:  # Segment's libraries read no answer, and drop a refused batch whole
            log.warning("Rejected %d, first %s", len(answer.rejected), answer.rejected[0])
        return _json(answer)

    @app.get("/health", response_model=bodies.Health, responses={503: {"model": bodies.Problem}})
    async def health() -> Response:
        """200 while there is a model and the ledger can be written. It needs no token."""
        await checks.submit(None, HEALTH_PATIENCE)
        status = "stale" if decider.watch.problem else "ok"
        return _json({"status": status, "model_version": decider.watch.programme.model.version})

    @app.get("/metrics", response_class=Response, **guarded)
    async def show_metrics(request: Request) -> Response:
        """This process's counts, for Prometheus."""
        check_access(request, token)
        return Response(metrics.text(decider.watch), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(InputError)
    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: Exception) -> Response:
        refusal = _as_refusal(error)
        metrics.refusals.labels(refusal.status_code).inc()
        return JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)

    async def with_shortcut(scope: Scope, receive: Receive, send: Send) -> None:
        """FastAPI's routing and middleware would take as long as the decision does."""
        if (scope.get("method"), scope.get("path")) != ("POST", "/decisions"):
            return await app(scope, receive, send)
        request = Request(scope, receive)
        try:
            response = await decide(request)
        except (InputError, HTTPException) as error:
            response = await refuse(request, error)
        return await response(scope, receive, send)

    async def until_stopped(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await with_shortcut(scope, receive, send)
        except asyncio.CancelledError:  # by uvicorn, which would log a traceback and answer 500
            if scope["type"] != "http":
                raise
            detail = "The service is stopping. Try again with the same key or id."
            with suppress(RuntimeError):  # part of another answer was sent
                await JSONResponse({"detail": detail}, 503, _RETRY)(scope, receive, send)

    return until_stopped


def _tally(results: list[bool | InputError | None], metrics: Metrics) -> bodies.TrackAnswer:
    rejected = [f"batch.{at}.{e}" for at, e in enumerate(results) if isinstance(e, InputError)]
    counts = {"new": True, "repeated": False, "ignored": None}
    answer = {name: results.count(result) for name, result in counts.items()}
    for name, count in (answer | {"rejected": len(rejected)}).items():
        metrics.events.labels(name).inc(count)
    return bodies.TrackAnswer(**answer, rejected=rejected)


def _as_refusal(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, LedgerUnavailable):
        log.error("%s", error)  # where the ledger lives is no business of the caller's
        message = "The ledger is busy or out of reach. Try again with the same key or id."
        return HTTPException(503, message, _RETRY)
    return HTTPException(404 if isinstance(error, UnknownDecision) else 422, str(error))


def _json(content: object) -> Response:
    return Response(to_json(content), media_type="application/json")


def _key(request: Request) -> str | None:
    key = request.headers.get("idempotency-key")
    if key is not None and not 0 < len(key) <= LONGEST_KEY:
        raise InputError(f"Idempotency-Key: give 1 to {LONGEST_KEY} characters, or leave it out.")
    return key


async def _keep_fresh(watch: Watch) -> None:
    while True:
        await asyncio.sleep(WATCH_SECONDS)
        try:
            if not await asyncio.to_thread(watch.refresh):
                continue
        except Exception as error:  # whatever a file holds, the watch must go on
            watch.problem = f"A changed file could not be loaded ({error!r})."
        if watch.problem:
            log.warning("%s Until then, what was loaded earlier is served.", watch.problem)
        log.info("Serving model %s.", watch.programme.model.version)
