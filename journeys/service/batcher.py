"""Gathers the requests that arrive during one commit, so that they share the next."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from journeys.decide.ledger import LedgerUnavailable

MAX_WAITING = 10_000
_MAX_TOGETHER = 512
_TURNS_TO_ARRIVE = 4  # of the event loop, from a socket to `submit`

Job = TypeVar("Job")
Result = TypeVar("Result")


class Batcher(Generic[Job, Result]):
    """`work` runs in a thread, and gives a result or an error for each job."""

    def __init__(self, work: Callable[[list[Job]], Sequence[Result | Exception]]) -> None:
        self._work, self._thread = work, ThreadPoolExecutor(1)
        self._waiting: list[tuple[Job, asyncio.Future[Result]]] = []
        self._draining: asyncio.Task[None] | None = None

    def submit(self, job: Job) -> asyncio.Future[Result]:
        if len(self._waiting) >= MAX_WAITING:
            raise LedgerUnavailable("Too many requests are waiting for the ledger. Try again.")
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        if not self._draining:
            self._draining = asyncio.create_task(self._drain())
        return future

    async def _lull(self) -> None:
        """Lets in what is already at the door. With no timer, a lone request does not wait."""
        quiet_turns = 0
        while quiet_turns < _TURNS_TO_ARRIVE and (count := len(self._waiting)) < _MAX_TOGETHER:
            await asyncio.sleep(0)
            quiet_turns = 0 if len(self._waiting) > count else quiet_turns + 1

    async def _drain(self) -> None:
        while self._waiting:
            await self._lull()
            jobs, futures = zip(*self._waiting[:_MAX_TOGETHER], strict=True)
            del self._waiting[:_MAX_TOGETHER]
            try:
                results = await asyncio.wrap_future(self._thread.submit(self._work, list(jobs)))
            except Exception as error:
                results = [error] * len(jobs)
            for future, result in zip(futures, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
        self._draining = None
