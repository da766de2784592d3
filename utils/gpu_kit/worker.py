"""Runs a list of jobs, and prints the result of each. Takes the driver's path and the list's."""

from __future__ import annotations

import json
import os
import sys
import traceback
from pathlib import Path

from pluck_harness.driver_api import DriverError

from . import package, parts, tools
from .device import Device
from .jobs import Job, Result
from .supervisor import MARK

PARTS = {
    "check": parts.check,
    "time": parts.time,
    "python": package.check,
    "repeat": parts.repeat,
    "large": parts.check,
    "time-range": parts.check_and_time,
    "time-compiled": parts.time,
    "sweep": parts.sweep,
    "sanitize": tools.sanitize,
    "profile": tools.profile,
    "check-sm_90a": parts.check_and_repeat,
    "time-sm_90a": parts.check_and_time,
}


def _run(device: Device, job: Job) -> Result:
    try:
        return PARTS[job.part](device, job)
    except Exception as error:
        if job.is_peer:
            return Result(job, "skipped", text=repr(error)[:200])
        return Result(job, "failed", text="".join(traceback.format_exception(error, limit=-2)))


def main() -> None:
    # JAX would take most of the card's memory.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    driver, listed = sys.argv[1], Path(sys.argv[2])
    device = Device(driver, listed.parent)
    for fields in json.loads(listed.read_text()):
        print(f"\n{MARK}{_run(device, Job(**fields)).dump()}", flush=True)
        try:
            device.synchronize()
        except DriverError:
            break
    # Cleaning up an unusable context can crash or hang.
    os._exit(0)


if __name__ == "__main__":
    main()
