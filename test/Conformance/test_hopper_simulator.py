"""The simulator's wgmma, mbarriers and tensor copies, on programs from Triton and CUTLASS.

Those are known to be right on an H100. So they must give the right numbers here, and the
sanitizer must find nothing in them.
"""

import ctypes
import functools
from pathlib import Path

import numpy as np
import pytest
import triton_programs as programs
from ml_dtypes import bfloat16

from pluck_dev.bench import peers
from pluck_harness.compiler import compile_function, simulator
from workloads import SMALL

NAMES = {np.dtype(np.float16): "fp16", np.dtype(bfloat16): "bf16", np.dtype(np.float32): "fp32"}


@pytest.fixture(autouse=True)
def _sanitized_hopper(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")
    simulator().set_option("CHIP", "sm_90a")
    simulator().set_option("SANITIZE", 1)
    simulator().take_log()


def normal(dtype, *shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def upload(array):
    address = simulator().allocate(array.nbytes)
    simulator().write(address, array)
    return address


def finish(address, result):
    """Reads the result, and gives the layouts that the launch used."""
    launch = simulator().take_log()[-1]
    assert simulator().take_defect() == ""
    assert launch["mma_instructions"] == launch["wgmma_instructions"] > 0
    simulator().read(address, result)
    return set(launch["layouts"].split("; "))


def encode(address, array, meta):
    """What Triton's launcher passes for a descriptor: a map, the sizes and the strides."""
    room = ctypes.create_string_buffer(256)
    encoded = (ctypes.c_char * 128).from_buffer(room, -ctypes.addressof(room) % 64)
    rank = array.ndim
    wide, narrow = ctypes.c_uint64 * rank, ctypes.c_uint32 * rank
    layout = [wide(*array.shape[::-1]), wide(*array.strides[-2::-1])]
    layout += [narrow(*meta["block_size"][::-1]), narrow(*[1] * rank), 0, meta["swizzle"], 0, 0]
    bfloat16_type = 9
    simulator().call("cuTensorMapEncodeTiled", encoded, bfloat16_type, rank, address, *layout)
    strides = [ctypes.c_uint64(stride // array.itemsize) for stride in array.strides]
    return [encoded, *map(ctypes.c_uint32, array.shape), *strides]


def run_triton(kernel, grid, arrays, boxes, length, constants, **options):
    """The last array is the result. One that has a box is passed as a descriptor."""
    types = [
        f"tensordesc<{NAMES[x.dtype]}{list(box)}>" if box else f"*{NAMES[x.dtype]}"
        for x, box in zip(arrays, boxes, strict=True)
    ]
    compiled = programs.compile_ahead(kernel, [*types, "i32"], constants, **options)
    metas, addresses = iter(compiled.metadata.tensordesc_meta or ()), list(map(upload, arrays))
    values = []
    for address, array, box in zip(addresses, arrays, boxes, strict=True):
        values += encode(address, array, next(metas)) if box else [ctypes.c_uint64(address)]
    # The last two point to scratch memory, which these kernels do not use.
    values += [ctypes.c_uint32(length), ctypes.c_uint64(), ctypes.c_uint64()]
    sim, shared = simulator(), compiled.metadata.shared
    module = sim.create("cuModuleLoadData", compiled.asm["ptx"].encode())
    function = sim.create("cuModuleGetFunction", module, compiled.name.encode())
    sim.call("cuFuncSetAttribute", function, 8, shared)
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    threads = 32 * compiled.metadata.num_warps
    sim.call("cuLaunchKernel", function, *grid, 1, threads, 1, 1, shared, 0, pointers, 0)
    return finish(addresses[-1], arrays[-1])


def assert_close(found, expected, tolerance):
    np.testing.assert_allclose(found.astype(float), expected, rtol=tolerance, atol=tolerance)


@functools.cache
def multiply_by_pointers(n, k):
    a, b = normal(np.float16, 64, 192), normal(np.float16, 192, n)
    c = np.zeros((64, n), np.float32)
    layouts = run_triton(programs.product_by_pointers, (1, 1), [a, b, c], [()] * 3, 192, (64, n, k))
    assert_close(c, a.astype(float) @ b.astype(float), 1e-4)
    return layouts


@functools.cache
def multiply_by_maps(k):
    """No size is a multiple of the box's."""
    a, b = normal(bfloat16, 150, 296), normal(bfloat16, 104, 296)
    c = np.zeros((150, 104), bfloat16)
    boxes = [(128, k), (64, k), (128, 64)]
    layouts = run_triton(
        programs.product_by_maps, (2, 2), [a, b, c], boxes, 296, (128, 64, k), num_warps=8
    )
    assert_close(c, a.astype(float) @ b.astype(float).T, 2**-8)
    return layouts


@functools.cache
def attend(width):
    q, out = normal(bfloat16, 128, width) / bfloat16(4), np.zeros((128, width), np.float32)
    k, v = normal(bfloat16, 2, 2, 3, 320, width)
    boxes = [(64, width), *[(1, 1, 64, width)] * 2, ()]
    layouts = run_triton(
        programs.attention, (2, 1), [q, k, v, out], boxes, 320, (64, 64, width), num_stages=2
    )
    weights = np.exp2(q.astype(float) @ k[-1, -1].astype(float).T)
    assert_close(out, weights @ v[-1, -1].astype(float) / weights.sum(1)[:, None], 2**-7)
    return layouts


@pytest.mark.parametrize(("n", "k"), [(64, 64), (16, 16), (32, 32), (256, 32)])
def test_tritons_product_by_pointers(n, k):
    assert f"A, swizzle {2 * k}, stride {16 * k}" in multiply_by_pointers(n, k)


@pytest.mark.parametrize("k", [16, 32, 64])
def test_tritons_product_by_tensor_copies(k):
    assert f"load of rank 2, swizzle {2 * k}" in multiply_by_maps(k)


@pytest.mark.parametrize("width", [64, 128, 256])
def test_tritons_attention(width):
    assert "load of rank 4, swizzle 128" in attend(width)


def test_cutlasss_product():
    source = Path(__file__).parent / "Inputs/cutlass_product.cu"
    peers.build_for_simulator(source, "compute_90a", ["-DCUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL"])
    a, b = normal(bfloat16, 200, 456), normal(bfloat16, 264, 456)
    c = np.zeros((200, 264), bfloat16)
    pointers = [ctypes.c_void_p(upload(x)) for x in (a, b, c)]
    assert peers.load(source.stem).multiply(*pointers, 200, 264, 456) == 0
    assert "store of rank 3, swizzle 64" in finish(pointers[-1].value, c)
    assert_close(c, a.astype(float) @ b.astype(float).T, 2**-8)


def test_pluck_uses_only_layouts_that_those_programs_use():
    used = set()
    for shape in SMALL:
        if shape.target == "sm_90a":
            log = compile_function(shape.signature.program, shape.target)(*shape.make_inputs()).log
            used.update(*(x["layouts"].split("; ") for x in log if "layouts" in x))
    assert len(used) == 5
    assert used <= attend(64) | attend(256)
