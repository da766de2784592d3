"""The simulator's counters, on PTX whose counts can be worked out on paper."""

import numpy as np
import pytest

from pluck_harness.compiler import simulator
from pluck_harness.driver_api import DriverError
from raw_ptx import launch


@pytest.mark.parametrize(
    ("stride", "offset", "sectors"), [(0, 0, 1), (4, 0, 4), (4, 4, 5), (8, 0, 8), (128, 0, 32)]
)
def test_traffic_counts_sectors(stride, offset, sectors):
    counters, _ = launch(f"ld.global.u32 %r1, [%d2+{offset}];", stride, blocks=3)
    assert counters["global_bytes"] == 3 * 32 * sectors
    assert counters["warp_instructions"] == 3 * 8


@pytest.mark.parametrize(
    ("kind", "stride", "conflicts"),
    [
        ("u32", 0, 0),
        ("u32", 4, 0),
        ("u32", 8, 1),
        ("u32", 128, 31),
        ("u32", 132, 0),
        ("u64", 8, 0),
        ("u64", 16, 2),
    ],
)
def test_bank_conflicts(kind, stride, conflicts):
    assert launch(f"ld.shared.{kind} %d4, [%d3];", stride)[0]["bank_conflicts"] == conflicts


def test_paths_join_though_the_text_puts_one_last():
    body = """
      setp.lt.u32 %p0, %r0, 5;
      @%p0 bra RARE;
    JOIN:
      activemask.b32 %r1;
      st.global.u32 [%d2], %r1;
      ret;
    RARE:
      bra JOIN;
    """
    counters, memory = launch(body)
    assert counters["warp_instructions"] == 7 + 5
    assert (memory[:32] == 2**32 - 1).all()


TICKETS = """
  atom.global.add.u32 %r1, [%d0+4096], 1;
  mov.u32 %r2, %ctaid.x;
  mad.wide.u32 %d4, %r2, 512, %d2;
  st.global.u32 [%d4], %r1;
"""


def test_a_seed_shuffles_blocks_and_warps():
    def tickets(seed):
        simulator().set_option("SEED", seed)
        return launch(TICKETS, blocks=8, threads=128)[1][:1024].reshape(8, 4, 32).min(2)

    assert tickets(0).ravel().tolist() == list(range(0, 1024, 32))
    assert tickets(1).tolist() == tickets(1).tolist() != tickets(2).tolist()
    assert (np.diff(tickets(1).min(1).astype(int)) < 0).any()
    assert (np.diff(tickets(1).astype(int)) < 0).any()


def test_a_block_may_wait_for_another_unless_serial():
    body = """
      red.global.add.u32 [%d0], 1;
    WAIT:
      ld.acquire.gpu.global.u32 %r1, [%d0];
      setp.lt.u32 %p0, %r1, 96;
      @%p0 bra WAIT;
    """
    with pytest.raises(DriverError, match="deadlock"):
        launch(body, blocks=3)
    simulator().set_option("SERIAL", 0)
    assert launch(body, blocks=3)[1][0] == 96


def test_fresh_memory_is_poisoned():
    sim, found = simulator(), np.zeros(4, np.float32)
    sim.read(sim.allocate(2**36) + 2**35, found)
    assert np.isnan(found).all()


def test_bad_text_is_refused(capfd):
    with pytest.raises(DriverError, match="INVALID_PTX"):
        launch("add.u32 %r1 %r0;")
    assert "PTX line 14: expected ','" in capfd.readouterr().err


def test_a_prefetch_is_no_traffic_but_must_stay_in_its_buffer():
    prefetch = "cp.async.bulk.prefetch.L2.global [%d0], {};"
    assert launch(prefetch.format(8192))[0]["global_bytes"] == 0
    with pytest.raises(DriverError, match="out of bounds"):
        launch(prefetch.format(8208))


def test_static_shared_memory_is_padded_for_every_dynamic_array_of_the_module():
    """ptxas reports 1024 bytes for this kernel."""
    text = b""".version 8.0
    .target sm_90
    .address_size 64
    .extern .shared .align 1024 .b8 unused[];
    .visible .entry k() { .shared .b32 word; st.volatile.shared.b32 [word], 1; ret; }"""
    sim, static_bytes = simulator(), 1
    kernel = sim.create("cuModuleGetFunction", sim.create("cuModuleLoadData", text), b"k")
    assert sim.create("cuFuncGetAttribute", static_bytes, kernel) == 1024
