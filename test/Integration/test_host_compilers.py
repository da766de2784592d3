"""Pluck's ops under upstream's own tools: tiling, mlir-runner and the nvvm pipeline."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import families
from pluck_harness.compiler import LLVM_LIBRARIES, compile_function, simulator, transform
from pluck_harness.program import cuda_root
from pluck_harness.types import Type

LLVM_TOOLS = Path(LLVM_LIBRARIES).parent / "bin"
TO_LLVM = """--one-shot-bufferize=bufferize-function-boundaries --scf-forall-to-for
    --convert-linalg-to-loops --expand-strided-metadata --lower-affine --convert-scf-to-cf
    --arith-expand --convert-to-llvm --reconcile-unrealized-casts"""
TILES = {"top_k": [2, 2], "lookup": [2, 2, 3], "gate": [4], "weights_grad": [2], "combine": [2, 3]}
TILES |= dict.fromkeys(
    ["lookup_grad", "update", "adagrad", "bag", "bag_grad", "combine_grad"], (0, 3)
)
TILES |= dict.fromkeys(["attention", "attention_grad", "selected"], (2, 2)) | {"sample": (4,)}


def stock(tool, text, *flags):
    command = [LLVM_TOOLS / tool, *flags]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def schedule(text, steps):
    """Applies transform ops to the program's op `%op`, or to `%root`."""
    name = re.search(r"= (pluck\.\w+)", text)[1]
    script = f"""!op = !transform.any_op
    module attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @__transform_main(%root: !op) {{
        %op = transform.structured.match ops{{["{name}"]}} in %root : (!op) -> !op
        {steps}
        transform.yield
      }}
    }}"""
    tiled = transform(text + script, "--transform-interpreter", "--lower-affine")
    return re.sub(r"(?s)  module attributes.*\n  }\n", "", tiled)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", TILES)
def test_tiles_give_the_whole_answer(name, dynamic):
    # A pool of keys needs its static size.
    dynamic &= name != "selected"
    case, sizes = families.cases(dynamic)[name], list(TILES[name])
    count = 1 + np.count_nonzero(sizes)
    steps = f"%t:{count} = transform.structured.tile_using_for %op tile_sizes {sizes}"
    tiled = schedule(case.text, f"{steps} : (!op) -> ({', '.join(['!op'] * count)})")
    assert tiled.count("scf.for") == count - 1
    case.check(run_with_stock_tools(transform(tiled, "--convert-pluck-to-linalg"), case, dynamic))


def test_attention_fuses_into_tiles_that_cut_its_groups():
    case = families.cases()["attention"]
    kind = Type.of(case.expected[0])
    copy = f"""%e = tensor.empty() : {kind}
      %copy = linalg.copy ins(%r0 : {kind}) outs(%e : {kind}) -> {kind}
      return %copy,"""
    steps = """%copy = transform.structured.match ops{["linalg.copy"]} in %root : (!op) -> !op
      %t, %l = transform.structured.tile_using_forall %copy tile_sizes [1, 3, 2]
          : (!op) -> (!op, !op)
      %f:2 = transform.structured.fuse_into_containing_op %op into %l : (!op, !op) -> (!op, !op)"""
    fused = schedule(case.text.replace("return %r0,", copy), steps)
    assert "pluck.sparse_attention" in fused[fused.index("scf.forall") :]
    case.check(run_with_stock_tools(transform(fused, "--convert-pluck-to-linalg"), case))


def run_main(lowered):
    """The numbers of each memref that @main prints."""
    libraries = ",".join(f"{LLVM_LIBRARIES}/libmlir_{x}runner_utils.so" for x in ("", "c_"))
    printed = stock(
        "mlir-runner", lowered, "--entry-point-result=void", f"--shared-libs={libraries}"
    )
    blocks = re.split(r"Unranked Memref.*", printed)[1:]
    return [np.array(re.findall(r"[^][,\s]+", block), float) for block in blocks]


def run_with_stock_tools(text, case, dynamic=False):
    """Calls @f from a main that holds the inputs and prints the results."""
    lines = []
    for i, x in enumerate(case.inputs):
        lines.append(f'%c{i} = arith.constant dense<"0x{x.tobytes().hex()}"> : {Type.of(x)}')
        lines.append(f"%x{i} = tensor.cast %c{i} : {Type.of(x)} to {Type.of(x, dynamic)}")
    inputs, results = (
        [Type.of(x, dynamic) for x in group] for group in (case.inputs, case.expected)
    )
    lines.append(
        f"%r:{len(results)} = call @f({', '.join(f'%x{i}' for i in range(len(inputs)))})"
        f" : ({', '.join(map(str, inputs))}) -> ({', '.join(map(str, results))})"
    )
    for i, kind in enumerate(results):
        unranked = f"tensor<*x{kind.element}>"
        lines.append(f"%u{i} = tensor.cast %r#{i} : {kind} to {unranked}")
        lines.append(f"call @printMemref{kind.element.upper()}(%u{i}) : ({unranked}) -> ()")
    main = "\n".join(["func.func @main() {", *lines, "return }"])
    for element in ("f32", "i32"):
        main += f"\nfunc.func private @printMemref{element.upper()}(tensor<*x{element}>)"
    lowered = stock("mlir-opt", text.rstrip().removesuffix("}") + main + "}", *TO_LLVM.split())
    return [
        x.reshape(wanted.shape) for x, wanted in zip(run_main(lowered), case.expected, strict=True)
    ]


@pytest.mark.parametrize("name", families.NAMES)
def test_linalg_runs_on_mlir_runner(name):
    case = families.cases()[name]
    case.check(run_with_stock_tools(transform(case.text, "--convert-pluck-to-linalg"), case))


def test_a_tiled_program_compiles(target):
    case = families.cases()["top_k"]
    steps = "%t:2 = transform.structured.tile_using_for %op tile_sizes [1] : (!op) -> (!op, !op)"
    case.check(compile_function(schedule(case.text, steps), target)(*case.inputs).results)


@pytest.mark.parametrize(
    ("name", "chip", "version"),
    [
        *((name, "sm_80", 80) for name in ("top_k", "lookup_grad", "update", "gate", "lookup")),
        *((name, chip, 80) for name in ("re_routing", "attention") for chip in ("sm_80", "sm_90")),
        ("top_k", "sm_86", 80),
        ("top_k", "sm_89", 80),
        ("top_k", "sm_90", 80),
        ("top_k", "sm_100", 86),
        ("top_k", "sm_120", 87),
    ],
)
def test_kernels_run_through_upstreams_nvvm_pipeline(name, chip, version, tmp_path):
    """The lookup is tiled first, so that its operands and results are strided."""
    case, device = families.cases()[name], simulator()
    steps = """%t:3 = transform.structured.tile_using_for %op tile_sizes [2, 0, 3]
        : (!op) -> (!op, !op, !op)"""
    text = schedule(case.text, steps) if name == "lookup" else case.text
    launches = transform(text, f"--convert-pluck-to-gpu=chip={chip}")
    assert "memref.copy" not in launches
    options = f"cubin-chip={chip} cubin-features=+ptx{version} cubin-format=isa"
    device.set_option("CHIP", chip)
    os.environ["CUDA_ROOT"] = str(cuda_root())
    lowered = stock("mlir-opt", launches, f"--gpu-lower-to-nvvm-pipeline={options}")
    (tmp_path / "f.ll").write_text(stock("mlir-translate", lowered, "--mlir-to-llvmir"))
    runtime = Path(__file__).parent / "Inputs" / "gpu-runtime.c"
    flags = ["-w", "-shared", "-fPIC", f"-I{cuda_root()}/include", "-o", tmp_path / "f.so"]
    stock("clang", "", *flags, tmp_path / "f.ll", runtime)
    library = ctypes.CDLL(tmp_path / "f.so")

    results = [np.empty_like(x) for x in case.expected]
    addresses, descriptors = [], []
    for x in (*case.inputs, *results):
        addresses.append(address := device.allocate(x.nbytes))
        device.write(address, x)
        descriptors += [address, address, 0, *x.shape, *(s // x.itemsize for s in x.strides)]
    library.f(*map(ctypes.c_int64, descriptors))
    for address, x in zip(addresses[len(case.inputs) :], results, strict=True):
        device.read(address, x)
    case.check(results)
    assert ctypes.c_int.in_dll(library, "liveAllocations").value == 0


def test_a_pattern_runs_through_upstreams_sparsifier():
    text = """
    #CSR = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed), crdWidth = 32}>
    func.func @main() {
      %dense = arith.constant dense<[[0.0, 2.0, 3.0], [4.0, 0.0, 0.0]]> : tensor<2x3xf32>
      %p = sparse_tensor.convert %dense : tensor<2x3xf32> to tensor<2x3xf32, #CSR>
      %o, %c = pluck.csr_pattern %p : tensor<2x3xf32, #CSR> -> tensor<1x1x3xi64>, tensor<1x1x?xi32>
      %offsets = tensor.cast %o : tensor<1x1x3xi64> to tensor<*xi64>
      %columns = tensor.cast %c : tensor<1x1x?xi32> to tensor<*xi32>
      call @printMemrefI64(%offsets) : (tensor<*xi64>) -> ()
      call @printMemrefI32(%columns) : (tensor<*xi32>) -> ()
      return
    }
    func.func private @printMemrefI64(tensor<*xi64>)
    func.func private @printMemrefI32(tensor<*xi32>)"""
    lowered = stock("mlir-opt", transform(text, "--convert-pluck-to-linalg"), "--sparsifier")
    assert [x.tolist() for x in run_main(lowered)] == [[0, 2, 3], [1, 2, 0]]
