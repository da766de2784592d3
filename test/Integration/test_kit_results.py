"""What follows from the GPU kit's results: the tuning, the targets, and the import."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from gpu_kit import report
from gpu_kit.jobs import SIMULATOR, Job, Journal, Result, newest, read_results, write_jobs
from gpu_kit.targets import TARGETS
from gpu_kit.tuning import choose_tuning
from pluck_dev.kit.results import DEFAULTS, PAGE, import_results
from workloads import ALL, RANGES

CARD, DATE = "A card", "2001-02-03T04:05"


def timed(case, subject, us, estimate=None, **more):
    is_ours = subject.startswith("sm_")
    job = Job(
        "time",
        case,
        subject,
        "code" * is_ours,
        "sm_90" if is_ours else "sm_80",
        estimated_us=estimate,
    )
    return Result(job, "passed", CARD, DATE, us=us, **more)


def swept(setting, changes, **ratios):
    jobs = [Job("sweep", case, setting, "code", "sm_90", changes=changes) for case in ratios]
    return [
        Result(job, "passed", CARD, DATE, us=10 * ratios[job.case], baseline_us=10) for job in jobs
    ]


def test_a_setting_wins_only_if_it_was_timed_on_all_that_it_changes():
    results = [
        *swept("best=1", "a b", a=0.8, b=1.01),
        *swept("best=2", "c", c=0.9),
        *swept("overlaps=1", "a", a=0.85),
        *swept("apart=1", "d", d=0.95),
        *swept("noise=1", "e", e=0.98),
        *swept("harms=1", "f g", f=0.5, g=1.1),
        *swept("unfinished=1", "h i", h=0.5),
        replace(swept("wrong=1", "j", j=0.1)[0], status="failed"),
    ]
    assert choose_tuning(results) == {"best": 1, "apart": 1}


def test_the_targets_name_shapes_of_the_kit():
    assert {name for target in TARGETS for name in target.shapes} <= {s.name for s in ALL}
    assert len({shape.name for shape in ALL}) == len(ALL)


def test_a_range_is_summed_up_in_one_line():
    first, second = (shape.name for shape in RANGES["Lookup"][:2])
    times = [
        (first, "sm_90 dynamic", 2),
        (first, "PyTorch", 16),
        (second, "sm_90 dynamic", 4),
        (second, "PyTorch", 2),
    ]
    results = [timed(*each) for each in times]
    text = report.render([replace(r, job=replace(r.job, part="time-range")) for r in results], CARD)
    (line,) = (line for line in text.splitlines() if line.startswith("| Lookup |"))
    cells = [cell.strip() for cell in line.split("|")[2:-1]]
    assert cells == ["PyTorch", "2.00", "1 of 2", f"0.50, {second.removeprefix('Lookup: ')}"]
    assert first not in text


def test_the_table_of_targets():
    results = [
        timed("grad-llama-zipf", "sm_90 static", 100),
        timed("grad-gpt2-zipf", "sm_90 static", 10),
        timed("grad-llama-zipf", "sm_90 dynamic", 200),
        timed("grad-gpt2-zipf", "sm_90 dynamic", 10),
        timed("grad-llama-zipf", "PyTorch", 300),
        timed("grad-gpt2-zipf", "PyTorch", 40),
        timed("attention-bigbird", "sm_90 static", 10, flops=4 * 10**9),
        timed("attention-window", "sm_90 static", 10, flops=25 * 10**8),
    ]

    def cells(results, word):
        (line,) = (line for line in report.targets_table(results).splitlines() if word in line)
        return [cell.strip() for cell in line.split("|")[3:5]]

    assert cells(results, "Zipf") == ["3.00, met", "1.50, missed"]
    assert cells(results, "TFLOP") == ["250.00, missed", "Not measured"]
    wrong = Result(replace(results[0].job, part="check"), "failed")
    assert cells([wrong, *results], "Zipf") == ["Not measured", "1.50, missed"]


def test_the_slowest_shape_is_the_furthest_above_its_estimate():
    results = [timed("a", "sm_90 static", 900, 800), timed("b", "sm_90 static", 9, 3)]
    assert report.find_slowest([*results, timed("a", "sm_80 static", 9000, 800)]) == ["b", "a"]
    assert "9.0 (3.0)" in report.render(results, CARD)


def test_another_card_keeps_the_checks_but_not_the_times():
    time = timed("a", "sm_90 static", 1)
    check = replace(time, job=replace(time.job, part="check"))
    assert list(newest([time, check], "Another card").values()) == [check]
    assert not newest([replace(check, device=SIMULATOR)], CARD)


def test_a_result_that_was_cut_short_is_dropped(tmp_path):
    first, second = timed("a", "copy", 1), timed("b", "copy", 1)
    (tmp_path / "results.jsonl").write_text(f"{first.dump()}\n{second.dump()[:30]}")
    Journal([tmp_path]).add(second)
    assert read_results(tmp_path / "results.jsonl") == [first, second]


def test_the_import(tmp_path):
    for name in (PAGE, DEFAULTS):
        (tmp_path / name).parent.mkdir(parents=True)
        shutil.copy(Path(__file__).parents[2] / name, tmp_path / name)
    (kit := tmp_path / "kit").mkdir()
    write_jobs(kit, [])
    before = json.loads((tmp_path / DEFAULTS).read_text())
    results = [timed("gate", "sm_90 static", 12.5, 7), *swept("moe.gate_warps=2", "gate", gate=0.9)]

    def take(results):
        (tmp_path / "r.jsonl").write_text("".join(f"{result.dump()}\n" for result in results))
        import_results(tmp_path / "r.jsonl", kit, tmp_path)

    with pytest.raises(SystemExit, match="no results from a GPU"):
        take([replace(result, device=SIMULATOR) for result in results])
    take(results)
    take(results)
    row = {"source": "Measured on A card on 2001-02-03", "values": {"moe.gate_warps": 2}}
    assert json.loads((tmp_path / DEFAULTS).read_text()) == before | {
        "sm_90": [*before["sm_90"], row]
    }
    page = (tmp_path / PAGE).read_text()
    assert page.count("12.5 (7.0)") == 1
    assert "measured on A card" in page
    assert set(read_results(kit / "results.jsonl")) == set(results)
