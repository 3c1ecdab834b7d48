"""Connecting to a Ray cluster, and running our functions on its workers."""

from __future__ import annotations

import logging
import re
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from feedline._errors import FeedlineError, printable
from feedline._extras import require
from feedline._machine import mark_pipeline_thread

_T = TypeVar("_T")
_ADDRESS = re.compile(r"(?:ray://)?\[?([^/\[\]]+?)\]?:([0-9]{1,5})")
_CONNECT_SECONDS = 10
_FIND_ADDRESS = "Give HOST:PORT of the head node, as `ray start --head` prints it, or auto."


def import_ray(module: str = "ray") -> Any:
    return require(module, "ray", "Working on a Ray cluster")


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Join a running cluster for the length of the block. The cluster stays up."""
    ray = import_ray()
    if address != "auto":
        _check_reachable(address)
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError) as error:
        cause = f"the Ray cluster {printable(address)} cannot be joined: {_gist(error)}"
        raise FeedlineError(cause, _FIND_ADDRESS) from None
    try:
        yield
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray itself goes on trying a wrong address for minutes."""
    if not (found := _ADDRESS.fullmatch(address)) or int(found[2]) > 65535:
        raise ValueError(f"{address!r} is not the address of a Ray cluster. {_FIND_ADDRESS}")
    try:
        socket.create_connection((found[1], int(found[2])), _CONNECT_SECONDS).close()
    except OSError as error:
        cause = f"no Ray cluster answers at {printable(address)}: {error.strerror or error}."
        raise FeedlineError(cause, _FIND_ADDRESS) from None


def map_tasks(function: Callable[[Any], _T], items: Iterable[Any], cpus: int = 1) -> Iterator[_T]:
    """`map` with a task for each item. Ray runs a task again if its worker dies."""
    ray = import_ray()
    task, shared = ray.remote(num_cpus=cpus)(_call), ray.put(function)
    pending = [task.remote(shared, item) for item in items]
    running = list(pending)
    results: dict[Any, _T] = {}
    try:
        for reference in pending:
            while reference not in results:
                # The first failure ends the job, wherever it is in the order.
                (done,), running = ray.wait(running)
                results[done], failure = ray.get(done)
                if failure is not None:
                    raise failure
            yield results.pop(reference)
    except ray.exceptions.RayError as error:
        if isinstance(error, ray.exceptions.RayTaskError):
            raise
        raise FeedlineError(
            f"Ray could not finish a task: {_gist(error)}",
            "If workers run out of memory, give each task more CPUs, so that fewer run at once.",
        ) from error
    finally:
        for reference in running:
            ray.cancel(reference, force=True)


def map_files(function: Callable[[Any], _T], files: list[Any]) -> Iterator[_T]:
    """`map_tasks` for a function that uses every core, unless there is a file for each core."""
    crowded = len(files) >= cluster_cpus()
    return map_tasks(partial(_on_one_core, function) if crowded else function, files)


def _on_one_core(function: Callable[[Any], _T], file: Any) -> _T:
    mark_pipeline_thread()
    return function(file)


def cluster_cpus() -> int:
    ray = import_ray()
    if not ray.is_initialized():
        ray.init()  # as any call to Ray would
    return max(1, int(ray.cluster_resources().get("CPU", 1)))


def _call(function: Callable[[Any], Any], item: Any) -> tuple[Any, FeedlineError | None]:
    """Return the result, or one of our errors as a value, which Ray then does not wrap."""
    try:
        return function(item), None
    except FeedlineError as error:
        return None, error


def _gist(error: Exception) -> str:
    return printable(str(error).strip().partition("\n")[0])
