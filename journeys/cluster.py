"""Where a batch job's functions run: in this process, or on a Dask cluster."""

import logging
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from journeys.errors import InputError, quoted
from journeys.version import VERSION

if TYPE_CHECKING:
    from distributed import Client, Future, LocalCluster

Item = TypeVar("Item")
Result = TypeVar("Result")

LOOPBACK = "127.0.0.1"
PATIENCE = 60.0  # seconds to wait for the scheduler, or for a worker
_MOST_UNDER_WAY = 16  # each holds a batch in this process, and in the scheduler
_SETTINGS = {
    "distributed.admin.large-graph-warning-threshold": "1TB",  # a task carries its batch
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


class Workers(Protocol):
    """Like `map`: lazy, and in order. A function that fails raises, or gives None."""

    def __call__(
        self, function: Callable[[Item], Result], items: Iterable[Item], /
    ) -> Iterator[Result]: ...


def here(function: Callable[[Item], Result], items: Iterable[Item], /) -> Iterator[Result]:
    return map(function, items)


@contextmanager
def workers_at(address: str | None) -> Iterator[Workers]:
    """A scheduler's address; `local`, for a worker on each core; or None, for no cluster."""
    if address is None:
        yield here
        return
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise InputError(
            '--cluster needs Dask. Install the `cluster` extra: pip install ".[cluster]" in a '
            'clone, or pip install "dask[distributed]".'
        ) from None
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_SETTINGS))
        if address == "local":
            address = stack.enter_context(local_cluster()).scheduler_address
        try:
            if not address.strip():
                raise ValueError  # as from a variable that is not set
            client = stack.enter_context(Client(address, timeout=PATIENCE, set_as_default=False))
        except (OSError, ValueError):
            raise InputError(
                f"--cluster: no Dask scheduler answers at {quoted(address)}. Give its address, "
                "such as tcp://scheduler:8786, or `local`."
            ) from None
        cluster = _Cluster(client)
        try:
            yield cluster
        except InputError:
            cluster.let_tasks_finish()
            raise


def local_cluster(workers: int | None = None) -> "LocalCluster":
    """Every socket is on loopback. Left alone, Dask opens its HTTP port on all interfaces."""
    import dask
    from dask.system import CPU_COUNT
    from distributed import LocalCluster

    with dask.config.set(_SETTINGS):
        return LocalCluster(
            n_workers=workers or min(CPU_COUNT, _MOST_UNDER_WAY),
            threads_per_worker=1,
            processes=True,
            host=LOOPBACK,
            protocol="tcp",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )


class _Cluster:
    """A task holds all that it needs, so Dask can give it to another worker if one dies."""

    def __init__(self, client: "Client") -> None:
        self._client, self._version = client, VERSION
        self._unread: set[Future] = set()
        with self._explained():
            client.wait_for_workers(1, PATIENCE)
            self._under_way = min(2 * sum(client.nthreads().values()), _MOST_UNDER_WAY)
        try:
            self._awaited(client.submit(resolve_name, "journeys.version:VERSION", pure=False))
        except ImportError:
            raise _needs(self._version) from None

    def __call__(
        self, function: Callable[[Item], Result], items: Iterable[Item], /
    ) -> Iterator[Result]:
        from cloudpickle import dumps

        waiting: deque[tuple[bytes, Future]] = deque()
        for item in items:
            # As bytes, or Dask would look through a user's values for the names of its tasks.
            task = dumps((function, item))
            with self._explained():
                future = self._client.submit(_run, task, self._version, pure=False)
            waiting.append((task, future))
            self._unread.add(future)
            if len(waiting) >= self._under_way:
                yield self._result(*waiting.popleft())
        while waiting:
            yield self._result(*waiting.popleft())

    def let_tasks_finish(self) -> None:
        """Or they might write customers' rows into a working folder as it is being removed."""
        with suppress(InputError), self._explained():
            for future in self._unread:
                future.exception(PATIENCE)

    def _result(self, task: bytes, future: "Future") -> Any:
        self._unread.remove(future)
        content, failure = self._awaited(future)
        if (result := pickle.loads(content)) is not None:
            return result
        # Only this process is sure to see the user's file, and so can name a bad row's line.
        if _call(task) is None:
            return None
        raise InputError(
            f"--cluster: a worker failed at a task that this process can do ({failure}). Give the "
            "workers the same releases of Python and of the libraries, and room on their disks; "
            "or leave out --cluster."
        )

    def _awaited(self, future: "Future") -> Any:
        with self._explained():
            while True:
                with suppress(TimeoutError):
                    return future.result(PATIENCE)
                self._client.wait_for_workers(1, PATIENCE)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker
        from distributed.client import ClosedClientError

        try:
            yield
        except KilledWorker:
            raise InputError(
                "--cluster: one task killed several workers. Give each thread 1 GB of memory, "
                "and run the same command again."
            ) from None
        except (OSError, CancelledError, ClosedClientError):
            raise InputError(
                f"--cluster: the scheduler is gone, or had no worker for {PATIENCE:.0f} seconds. "
                "Start them, and run the same command again."
            ) from None


def _needs(release: str) -> InputError:
    return InputError(f"--cluster: install journeys {release} on every worker.")


def _call(task: bytes) -> Any:
    function, item = pickle.loads(task)
    return function(item)


def _run(task: bytes, release: str) -> tuple[bytes, str]:
    """The result, and why if that is None. The user's path may lead nowhere here, or elsewhere."""
    if release != VERSION:
        raise _needs(release)
    try:
        return pickle.dumps(_call(task), pickle.HIGHEST_PROTOCOL), "it refused the rows"
    except Exception as error:
        return pickle.dumps(None), f"{type(error).__name__}: {error}"
