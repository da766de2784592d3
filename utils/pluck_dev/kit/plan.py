"""Which jobs the kit has, and in which order."""

from __future__ import annotations

import random
import statistics
from collections import defaultdict
from dataclasses import dataclass, replace

from gpu_kit import package, peers
from gpu_kit.jobs import Job
from workloads import BENCH, CORNERS, LARGE, RANGES, SMALL
from workloads.sampling import can_flashinfer_run
from workloads.shape import Shape

from .programs import Prepared

# A setting that the estimate finds slower than this, as a geometric mean, is not worth timing.
MOST_ESTIMATED_RATIO = 1.15


@dataclass(frozen=True)
class Cases:
    """The names of the shapes of each part."""

    small: list[str]
    timed: list[str]
    large: list[str]
    # Those that are also timed beside the peers that compile.
    compiled: list[str]
    swept: list[str]
    ranges: list[Shape]
    # For sm_90a. Its small shapes are checked in every kit.
    timed_on_hopper: list[str]


_BENCH = [shape.name for shape in BENCH if shape.target == "sm_90"]
_SMALL = [shape.name for shape in SMALL if shape.target == "sm_90"]
SMALL_ON_HOPPER = [shape.name for shape in SMALL if shape.target == "sm_90a"]
FOR_A_CARD = Cases(
    _SMALL,
    [*_BENCH, *(shape.name for shape in CORNERS)],
    [shape.name for shape in LARGE],
    _BENCH,
    [
        "sampling",
        "one-user",
        "indexer-decode",
        "indexer-bf16",
        "router",
        "retrieval",
        "sample",
        "sample-one",
        "lookup-gpt2",
        "lookup-narrow",
        "bags",
        "grad-gpt2-zipf",
        "gate",
        "dispatch",
        "dispatch-decode",
        "combine",
        "re-route-i8",
        "re-route-decode",
        "attention-random",
        "attention-bigbird",
        "attention-window",
        "decode-grouped",
        "decode-one",
        "decode-latent",
    ],
    [shape for shapes in RANGES.values() for shape in shapes],
    [shape.name for shape in BENCH if shape.target == "sm_90a"],
)
FOR_THE_SIMULATOR = Cases(
    _SMALL,
    _SMALL,
    ["narrow-rows"],
    ["warp", "narrow-rows", "few-slots", "heads-f32"],
    ["warp", "few-tokens"],
    # The smallest of each op.
    list(
        {
            shapes[0].op: min(shapes, key=lambda shape: shape.signature.floor_bytes)
            for shapes in RANGES.values()
        }.values()
    ),
    ["hopper-blocks"],
)


def choose_variants(prepared: list[Prepared], most: int) -> list[Job]:
    """Whole settings, from the one with the best estimate, as long as `most` programs allow."""
    jobs: dict[str, list[Job]] = defaultdict(list)
    ratios: dict[str, list[float]] = defaultdict(list)
    for each in prepared:
        for job in each.variants:
            jobs[job.subject].append(job)
            ratios[job.subject].append((job.estimated_us or 0) / (each.builds[0].estimated_us or 1))
    means = {setting: statistics.geometric_mean(each) for setting, each in ratios.items()}
    chosen: list[Job] = []
    for setting in sorted(means, key=lambda setting: means[setting]):
        if means[setting] <= MOST_ESTIMATED_RATIO and len(chosen) + len(jobs[setting]) <= most:
            changes = " ".join(job.case for job in jobs[setting])
            chosen += [replace(job, part="sweep", changes=changes) for job in jobs[setting]]
    # The jobs on one shape share its tensors.
    order = [each.shape.name for each in prepared]
    return sorted(chosen, key=lambda job: order.index(job.case))


def list_range_jobs(builds: list[Job], with_libraries: bool) -> list[Job]:
    """Each build is followed by its peers. They are shuffled, so any first part is a sample."""
    jobs = []
    for build in random.Random(0).sample(builds, len(builds)):
        op = build.shape.op
        rivals = ["copy", *peers.EAGER[op], *["FlashInfer"] * (with_libraries and op == "top_k")]
        jobs += [build, *(Job(build.part, build.case, rival) for rival in rivals)]
    return jobs


def list_jobs(cases: Cases, prepared: list[Prepared], with_libraries: bool) -> list[Job]:
    """All but those of the sweep and of the ranges."""
    by_name = {each.shape.name: each for each in prepared}

    def among(names: list[str]) -> list[Prepared]:
        return [by_name[name] for name in dict.fromkeys(names) if name in by_name]

    def builds(part: str, names: list[str], count: int = 4) -> list[Job]:
        return [replace(job, part=part) for each in among(names) for job in each.builds[:count]]

    jobs = builds("check", cases.small + cases.timed)
    for each in among(cases.timed):
        name, op = each.shape.name, each.shape.op
        rivals = [*each.peers, *peers.EAGER.get(op, {})]
        rivals += peers.LIBRARIES * (with_libraries and op == "top_k")
        rivals += ["FlashInfer"] * (with_libraries and can_flashinfer_run(each.shape))
        jobs += builds("time", [name])
        jobs += [
            replace(each.peers.get(x, Job("", name, x)), part="time") for x in dict.fromkeys(rivals)
        ]
    jobs += [Job("python", name) for name in package.CASES]
    jobs += builds("repeat", cases.small, 2) + builds("large", cases.large, 2)
    for each in among(cases.compiled):
        jobs += [
            Job("time-compiled", each.shape.name, x) for x in peers.COMPILED.get(each.shape.op, {})
        ]
    # A dynamic build holds more kernels, so those come first.
    for job in sorted(builds("sanitize", cases.small, 2), key=lambda job: not job.is_dynamic):
        jobs += [
            replace(job, subject=f"{tool} {job.subject}") for tool in ("memcheck", "racecheck")
        ]
    jobs += builds("profile", cases.timed, 1) + builds("check-sm_90a", SMALL_ON_HOPPER, 2)
    for each in among(cases.timed_on_hopper):
        jobs += builds("time-sm_90a", [each.shape.name])
        jobs += [
            Job("time-sm_90a", each.shape.name, x, target="sm_90a")
            for x in peers.COMPILED.get(each.shape.op, {})
        ]
    return jobs
