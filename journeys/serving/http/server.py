"""Starts the service on an address."""

import gc
import logging
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits

from journeys.errors import InputError, quoted
from journeys.loopback import is_loopback
from journeys.model.ranker.ranker import RANKER
from journeys.model.saved import kind_of
from journeys.serving.decider import Decider
from journeys.serving.http.app import log, make_app
from journeys.serving.http.batcher import ATTEMPT
from journeys.serving.ledger import Ledger
from journeys.serving.rankings import Rankings

SHORTEST_TOKEN = 16
GRACE = 5  # seconds that requests get to finish, once it is told to stop


def serve(
    model: Path,
    ledger: str,
    config: Path | None,
    host: str,
    port: int,
    token: str | None,
    announce: Callable[[str, str], None],
    database: str | None = None,
) -> None:
    """Returns once it is told to stop, and has answered its requests and closed the ledger.

    `announce` gets the address and the model's version, once it listens.
    """
    if token is None and not is_loopback(host):
        raise InputError(
            f"--host: {quoted(host)} is not loopback, so others could spend your budgets. Set "
            "JOURNEYS_TOKEN to a secret, which callers then send as a bearer token."
        )
    if token is not None and not re.fullmatch(f"[!-~]{{{SHORTEST_TOKEN},}}", token):
        raise InputError(
            f"JOURNEYS_TOKEN must be at least {SHORTEST_TOKEN} ASCII characters with no space. "
            "Make one with `openssl rand -hex 32`."
        )
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    kind = Rankings if kind_of(model) == RANKER else Decider
    # Bringing a large ledger up to date takes longer than a request's statement may.
    with suppress(InputError):  # which the next opening meets again
        Ledger(ledger, create=False).close()
    with (
        kind(model, ledger, config, database=database, patience=ATTEMPT) as decider,
        listen(host, port) as bound,
    ):
        address = f"http://{f'[{host}]' if ':' in host else host}:{bound.getsockname()[1]}"
        version = decider.watch.programme.model.version
        log.info("Serving model %s on %s", version, address)
        announce(address, version)
        run(make_app(decider, token), bound)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        bound = socket.create_server((host, port), family=family, backlog=2_048)
    except OSError as error:
        raise InputError(
            f"Port {port} of {quoted(host)} cannot be used ({error.strerror}). Choose another "
            "--port or --host."
        ) from None
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return bound


def run(app: ASGIApp, bound: socket.socket) -> None:
    settings = uvicorn.Config(
        app,
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        workers=1,
        timeout_graceful_shutdown=GRACE,
    )
    gc.freeze()  # or a full collection would stall requests to walk every imported module
    # Once it has stopped, uvicorn raises the signal again. The command makes both an interrupt.
    with suppress(KeyboardInterrupt), threadpool_limits(1):  # idle BLAS threads spin
        uvicorn.Server(settings).run([bound])
