"""Worker processes on this machine. Each keeps one device, and stays for the next run."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any, TypeVar

import joblib
from joblib.externals.loky import ProcessPoolExecutor, process_executor

from fourworld._families.errors import RunError

W = TypeVar("W")
D = TypeVar("D")

IDLE_SECONDS = 300
# By default each large tensor is mapped anew, 4 kB at a time, which takes up to a third of a small model's time.
ALLOCATOR = {"THP_MEM_ALLOC_ENABLE": "1", "MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


class WatchedProcess(ProcessPoolExecutor):
    """One process, which ends when it has been idle for `timeout` seconds and starts again when it is needed."""

    def __init__(self, **options: Any) -> None:
        super().__init__(max_workers=1, **options)

    def submit(self, function: Callable[..., D], *arguments: Any) -> Future[D]:
        # loky watches a process that it has started again only from its next wake-up. Without this empty task, a
        # death during the real one would go unseen, and the caller would wait for ever.
        super().submit(int)
        return super().submit(function, *arguments)


_processes: dict[tuple[int, str, int], WatchedProcess] = {}


def keep_worker() -> None:
    """loky takes 300 MB of growth for a leak, and would replace each worker that goes from observing to training."""
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


def _follow(driver: int) -> None:
    """The driver answers Ctrl-C. One that is killed cannot stop its workers, so they watch it."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(1)
        os._exit(1)

    keep_worker()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.getppid() == driver:
        threading.Thread(target=watch, daemon=True).start()


class _Worker:
    def __init__(self, number: int, devices: Sequence[str]) -> None:
        # The number of threads changes rounding, so it must not depend on how much work is left.
        self._key = number, devices[number], max(1, joblib.cpu_count() // len(devices))

    def submit(self, function: Callable[[W, str], D], work: W) -> Future[D]:
        _, device, threads = self._key
        if self._key not in _processes:
            limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
            options = {"timeout": IDLE_SECONDS, "initializer": _follow, "initargs": (os.getpid(),)}
            _processes[self._key] = WatchedProcess(env=ALLOCATOR | limits, **options)
        try:
            return _processes[self._key].submit(function, work, device)
        except BrokenExecutor:
            self.end()
            return self.submit(function, work)

    def end(self) -> None:
        if process := _processes.pop(self._key, None):
            process.shutdown(kill_workers=True)


def in_workers(function: Callable[[W, str], D], work: Iterable[W], devices: Sequence[str]) -> Iterator[tuple[W, D]]:
    """Each piece of work with its result, as it finishes. After an error, what is under way is finished first."""
    free, waiting = [_Worker(number, devices) for number in range(len(devices))], iter(work)
    running: dict[Future[D], tuple[_Worker, W, bool]] = {}
    failure: Any = None
    try:
        while True:
            while free and not failure and (piece := next(waiting, None)) is not None:
                worker = free.pop()
                running[worker.submit(function, piece)] = worker, piece, False
            if not running:
                break
            future = wait(running, return_when=FIRST_COMPLETED).done.pop()
            worker, piece, retried = running.pop(future)
            error = future.exception()
            if isinstance(error, BrokenExecutor) and not retried:
                running[worker.submit(function, piece)] = worker, piece, True
            elif error:
                failure = failure or error
            else:
                free.append(worker)
                yield piece, future.result()
    finally:
        for worker, *_ in running.values():
            worker.end()
    if isinstance(failure, BrokenExecutor):
        raise RunError(
            "A worker died twice on one job, most often for lack of memory. Finished work is kept: run the "
            "same command again, with a lower --jobs."
        ) from failure
    if failure:
        raise failure
