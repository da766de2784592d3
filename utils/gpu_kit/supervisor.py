"""Checks Pluck's kernels on this machine's GPU, times them beside their peers, and sweeps tunings.

A run stops after 9 minutes, and the next one goes on from there. It needs PyTorch and NumPy. To
go on on another machine, put results.jsonl into the kit's folder.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

from pluck_harness.device import Driver
from pluck_harness.driver_api import DriverError

from . import report, tools
from .jobs import (
    KIT,
    SHARED_PARTS,
    SHARES,
    SIMULATOR,
    Job,
    Journal,
    Result,
    newest,
    read_jobs,
    unpack,
)

# Starts each line in which a worker gives a result.
MARK = "result: "
PROFILED_SHAPES = 4
# Each worker may hold several GB of the card's memory.
MOST_WORKERS = 6


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("run.py", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", help=f"among {', '.join(SHARES)} (default: all)")
    add("--only", default="", help="only jobs whose shape, op, build, peer or setting holds this")
    add("--again", action="store_true", help="also repeat the jobs that have been done")
    add("--seconds", type=float, default=530, help="when to stop this run")
    add("--job-seconds", type=float, default=150, help="when a job counts as hung")
    add("--workers", type=int, help="how many share the card in the parts that time nothing")
    add("--out", type=Path, default=os.environ.get("OUT", KIT), help="where to write the results")
    work = Path(tempfile.gettempdir(), f"pluck-gpu-kit-{os.getuid()}")
    add("--work", type=Path, default=work, help="where to unpack the programs")
    add("--simulator", help="its libcuda.so.1, to test this kit without a GPU")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(SHARES):
        parser.error(f"there is no part {unknown.pop()}")
    options.work = options.work.absolute()
    options.driver = os.path.abspath(options.simulator) if options.simulator else "libcuda.so.1"
    return options


def _read_lines(worker: subprocess.Popen[str]) -> queue.Queue[str | None]:
    """What it prints, and then None."""
    lines: queue.Queue[str | None] = queue.Queue()

    def read() -> None:
        for line in worker.stdout or ():
            lines.put(line)
        lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    return lines


class Supervisor:
    """Jobs run in another process, since a kernel can hang or leave its context unusable."""

    def __init__(self, options: argparse.Namespace, driver: Driver) -> None:
        self.options, self.deadline = options, time.monotonic() + options.seconds
        self.device = SIMULATOR if driver.is_simulator else driver.name()
        self.jobs = [job for job in read_jobs() if job.runs_on(driver.capability())]
        self.journal = Journal([KIT, options.work, options.out])
        self._stale = set(self.journal.results if options.again else ())
        self._loaded: set[str] = set()
        cores = len(os.sched_getaffinity(0))
        self._workers = options.workers or max(min(cores // 2, MOST_WORKERS), 1)
        self._lock = threading.Lock()

    def results(self) -> dict[Job, Result]:
        """Those of older kits count as long as their program is the same."""
        found = newest(self.journal.results, self.device)
        return {job: replace(found[job.key], job=job) for job in self.jobs if job.key in found}

    def _is_asked_for(self, job: Job) -> bool:
        op = "" if job.part == "python" else job.shape.op
        parts = self.options.parts or SHARES
        return job.part in parts and self.options.only in f"{job.case} {op} {job.subject}"

    def asked_for(self) -> list[Job]:
        jobs = list(filter(self._is_asked_for, self.jobs))
        named = {job.case for job in jobs if job.part == "profile"}
        slowest = [x for x in report.find_slowest(self.results().values()) if x in named]
        return [j for j in jobs if j.part != "profile" or j.case in slowest[:PROFILED_SHAPES]]

    def pending(self) -> list[Job]:
        done = newest((r for r in self.journal.results if r not in self._stale), self.device)
        return [job for job in self.asked_for() if job.key not in done]

    def _spent(self, part: str) -> float:
        return sum(r.seconds for job, r in self.results().items() if job.part == part)

    def _left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    def _load(self, jobs: list[Job]) -> None:
        """Lets the driver compile on every core, so that the worker finds its cache filled."""
        programs = {name for job in jobs for name in (job.program, job.baseline)} - {""}
        paths = [unpack(name, self.options.work) for name in sorted(programs - self._loaded)]
        self._loaded |= programs
        if paths:
            cores = min(len(os.sched_getaffinity(0)), len(paths), 16)
            with multiprocessing.get_context("spawn").Pool(cores) as pool:
                loads = pool.starmap_async(tools.load, [(self.options.driver, p) for p in paths], 1)
                loads.wait(min(self._left(), self.options.job_seconds))

    def _work(self, jobs: list[Job]) -> Generator[Result, None, None]:
        """The results of one worker, until it ends or the time is up."""
        listed = self.options.work / f"pending-{threading.get_ident()}.json"
        listed.write_text(json.dumps([asdict(job) for job in jobs]))
        command = [sys.executable, "-m", "gpu_kit.worker", self.options.driver, str(listed)]
        with subprocess.Popen(
            command,
            cwd=KIT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as worker:
            lines = _read_lines(worker)
            try:
                for job in jobs:
                    result = self._await(job, worker, lines)
                    if not result:
                        return
                    yield result
                    if worker.returncode is not None:
                        return
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(worker.pid, signal.SIGKILL)

    def _await(
        self, job: Job, worker: subprocess.Popen[str], lines: queue.Queue[str | None]
    ) -> Result | None:
        """Nothing if the job is to start again in another worker."""
        limit, printed = time.monotonic() + self.options.job_seconds, ""
        try:
            while line := lines.get(timeout=min(self._left(), max(limit - time.monotonic(), 0))):
                if line.startswith(MARK):
                    result = Result.parse(line.removeprefix(MARK))
                    details = printed[-2000:] * (result.status == "failed")
                    return replace(result, text=f"{result.text}\n{details}".strip())
                printed += line
            # A worker ends by itself after a job that left its context unusable.
            if worker.wait() == 0:
                return None
            reason = f"the process ended with status {worker.returncode}"
        except queue.Empty:
            if not self._left():
                return None
            worker.kill()
            worker.wait()
            reason = f"it did not end in {self.options.job_seconds:g} seconds"
        text = f"{reason}\n{printed[-2000:]}".strip()
        return Result(job, "skipped" if job.is_peer else "failed", text=text)

    def _record(self, jobs: list[Job], has_time: Callable[[], bool]) -> None:
        """Takes the results of one worker."""
        start = time.monotonic()
        with closing(self._work(jobs)) as results:
            for result in results:
                seconds, start = round(time.monotonic() - start, 2), time.monotonic()
                date = datetime.now(UTC).isoformat()
                with self._lock:
                    self.journal.add(
                        replace(result, device=self.device, date=date, seconds=seconds)
                    )
                    print(report.describe(result), flush=True)
                if not has_time():
                    break

    def _run_part(self, part: str, share: float) -> None:
        workers = self._workers if part in SHARED_PARTS else 1
        end = min(time.monotonic() + share - self._spent(part) / workers, self.deadline)

        def has_time() -> bool:
            return time.monotonic() < end

        while has_time() and (jobs := [job for job in self.pending() if job.part == part]):
            self._load(jobs)
            # The jobs on one shape share its tensors.
            cases = list(dict.fromkeys(job.case for job in jobs))
            dealt = [{*cases[i::workers]} for i in range(min(workers, len(cases)))]
            lists = [[job for job in jobs if job.case in each] for each in dealt]
            with ThreadPoolExecutor(workers) as pool:
                list(pool.map(lambda each: self._record(each, has_time), lists))

    def run(self) -> None:
        for part, share in SHARES.items():
            self._run_part(part, share)
        for part in SHARES:
            self._run_part(part, float("inf"))


def main() -> int:
    options = _parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    options.work.mkdir(0o700, parents=True, exist_ok=True)
    os.environ |= {"CUDA_CACHE_PATH": str(options.work / "jit"), "CUDA_CACHE_MAXSIZE": str(2**31)}
    try:
        supervisor = Supervisor(options, Driver(options.driver))
    except (OSError, DriverError) as error:
        sys.exit(f"run.py: cannot start: {error}")
    if not supervisor.asked_for():
        sys.exit("run.py: no job matches. The part 'profile' needs the results of 'time'")
    supervisor.run()

    results = supervisor.results()
    print(report.write(list(results.values()), supervisor.device, options.out))
    if left := len(supervisor.pending()):
        print(f"{left} jobs are left. Run this command again to go on.")
    statuses = [results[job].status for job in supervisor.asked_for() if job in results]
    print(f"{statuses.count('passed')} passed, {statuses.count('failed')} failed")
    return int("failed" in statuses)
