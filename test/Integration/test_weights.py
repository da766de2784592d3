"""Constants as bytes: in the generated files, or in a file of weights."""

import json
import subprocess

import numpy as np
import pytest

from pluck_harness.compiler import compile_function, generate, simulator, tool
from pluck_harness.program import BAD_ARGUMENT, CallError
from pluck_harness.types import DTYPES, Type, bits

ELEMENTS = ["i1", "i8", "i16", "i32", "i64", "ui8", "f8E4M3FN", "f16", "bf16", "f32", "f64"]


def with_resources(text, arrays):
    blobs = ", ".join(
        f'w{i}: "0x{x.itemsize:02x}000000{x.tobytes().hex()}"' for i, x in enumerate(arrays)
    )
    return f"{text}\n{{-# dialect_resources: {{ builtin: {{ {blobs} }} }} #-}}"


def constants(arrays):
    """A program that gives each array."""
    types = [str(Type.of(x)) for x in arrays]
    lines = [f"%w{i} = arith.constant dense_resource<w{i}> : {t}" for i, t in enumerate(types)]
    names = ", ".join(f"%w{i}" for i in range(len(arrays)))
    body = "\n".join([*lines, f"return {names} : {', '.join(types)}"])
    return with_resources(f"func.func @f() -> ({', '.join(types)}) {{\n{body}\n}}", arrays)


def random_bits(element, count, seed=0):
    dtype = np.dtype(DTYPES[element])
    limit = 2 if element == "i1" else 256
    return np.random.default_rng(seed).integers(0, limit, count * dtype.itemsize, "u1").view(dtype)


def place(function, data, shift=0):
    address = function.device.allocate(len(data) + shift) + shift
    function.device.write(address, np.frombuffer(data, np.uint8))
    return address


@pytest.mark.parametrize("count", [3, 4099])
@pytest.mark.parametrize("flags", [(), ("--weights=w.safetensors",)])
def test_constants_of_every_type_keep_their_bits(count, flags, target):
    arrays = [random_bits(element, count, i) for i, element in enumerate(ELEMENTS)]
    function = compile_function(constants(arrays), target, flags=flags)
    if flags:
        data = (function.folder / "w.safetensors").read_bytes()
        function.set_weights(place(function, data), len(data))
    for found, wanted in zip(function().results, arrays, strict=True):
        np.testing.assert_array_equal(bits(found), bits(wanted))


def test_the_file_holds_each_large_constant_once(tmp_path):
    large, odd = random_bits("f32", 1025).reshape(25, 41), random_bits("i8", 4097, 1)
    text = constants([odd, large, random_bits("f32", 1024), large.copy()])
    generate(text, "sm_90", tmp_path, ("--weights=w.safetensors",))
    data = (tmp_path / "w.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    entries = sorted(json.loads(data[8:start]).values(), key=lambda entry: entry["data_offsets"])
    ends = [0] + [entry["data_offsets"][1] for entry in entries]
    assert [entry["data_offsets"][0] for entry in entries] + [len(data) - start] == ends
    found = {
        (entry["dtype"], *entry["shape"]): data[start:][slice(*entry["data_offsets"])]
        for entry in entries
    }
    assert found.pop(("F32", 25, 41)) == large.tobytes()
    assert found.pop(("I8", 4097)) == odd.tobytes()
    assert sum(map(len, found.values())) < 16


def test_weights_must_be_set_first(target):
    table = random_bits("i32", 2000, 2)
    function = compile_function(constants([table]), target, flags=("--weights=w.safetensors",))
    data = (function.folder / "w.safetensors").read_bytes()
    for attempt, message in [
        (function, "requires a call of _set_weights"),
        (
            lambda: function.set_weights(place(function, data), len(data) - 1),
            "requires the file of",
        ),
        (lambda: function.set_weights(place(function, data, 16), len(data)), "aligned to 256"),
        (lambda: function.set_weights(0, len(data)), "found null"),
        (function, "requires a call of _set_weights"),
    ]:
        with pytest.raises(CallError, match=message) as error:
            attempt()
        assert error.value.status == BAD_ARGUMENT

    # The program reads the file where it lies, so other numbers can take the same place.
    for numbers in (table, table + 1):
        function.set_weights(place(function, data[: -table.nbytes] + numbers.tobytes()), len(data))
        np.testing.assert_array_equal(function().results[0], numbers)


def test_a_first_call_can_be_captured():
    table = random_bits("i32", 2000, 3)
    function, driver = compile_function(constants([table]), "sm_90"), simulator()
    result, found = driver.allocate(table.nbytes), np.empty_like(table)
    stream = driver.create("cuStreamCreate", 0)
    with driver.graph(stream) as graph:
        function.launch([], [result, 0], 0, stream)
    driver.call("cuGraphLaunch", graph[0], stream)
    assert not function.check(stream)
    driver.read(result, found)
    np.testing.assert_array_equal(found, table)


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_pluck_run_sets_the_weights(device, tmp_path):
    table = random_bits("i64", 5000)
    (tmp_path / "p.mlir").write_text(constants([table]))
    command = [tool("pluck-run"), "p.mlir", f"--device={device}", "--output=y.npy"]
    subprocess.run(command, cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), table)


def layers(count):
    """Each layer multiplies by its own weights, and reads its own table at its own fault site."""
    rng = np.random.default_rng(count)
    weights = rng.integers(-1, 2, (count, 32, 32)).astype("f4")
    rows, square, ids = "tensor<?x32xf32>", "tensor<32x32xf32>", "tensor<?xi32>"
    steps = "".join(
        f"""%w{i} = arith.constant dense_resource<w{i}> : {square}
        %r{i} = pluck.embedding_lookup %w{i}, %ids{i} : {square}, {ids} -> {rows}
        %y{i} = linalg.matmul ins(%x{i}, %w{i} : {rows}, {square}) outs(%r{i} : {rows}) -> {rows}
        %x{i + 1} = math.copysign %r{i}, %y{i} : {rows}
        """
        for i in range(count)
    )
    declared = "".join(f", %ids{i}: {ids}" for i in range(count))
    text = f"func.func @f(%x0: {rows}{declared}) -> {rows} {{\n{steps} return %x{count} : {rows} }}"
    return with_resources(text, weights), weights


def test_layers_share_their_code_but_not_their_faults(target):
    text, weights = layers(12)
    function, x = compile_function(text, target), np.ones((3, 32), "f4")
    ids = [np.int32([i, 0, 31]) for i in range(12)]
    outcome = function(x, *ids)
    for w, i in zip(weights, ids, strict=True):
        x = np.copysign(w[i], w[i] + x @ w)
    np.testing.assert_array_equal(outcome.results[0], x)
    ids[7][1] = 32
    assert f"prog.mlir:{3 + 4 * 7}:" in function(x, *ids).fault

    def count_functions(folder):
        if target != "cpu":
            return (folder / "prog.ptx").read_text().count(".entry")
        symbols = subprocess.run(["nm", folder / "prog.o"], capture_output=True, text=True).stdout
        return len({line.split()[-1].split(".")[0] for line in symbols.splitlines()})

    few = compile_function(layers(3)[0], target)
    assert count_functions(function.folder) == count_functions(few.folder)
