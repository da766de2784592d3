"""Conversions to and from the 8-bit floats, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

from pluck_harness.compiler import compile_function
from pluck_harness.types import DTYPES

SIGNED = ["f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ", "f8E4M3", "f8E3M4", "f8E4M3B11FNUZ"]


def dtype_of(element):
    return DTYPES.get(element) or np.dtype(getattr(ml_dtypes, f"float8_{element[2:].lower()}"))


def convert(target, cases):
    """Each case is an op, its input, and two types. fp8 comes and goes as its bits."""
    arguments, lines, results = [], [], []
    for i, (op, _, source, result) in enumerate(cases):
        given, taken = (f"tensor<?x{'i8' if x[:2] == 'f8' else x}>" for x in (source, result))
        arguments.append(f"%a{i}: {given}")
        results.append(taken)
        lines += [
            f"%b{i} = arith.bitcast %a{i} : {given} to tensor<?x{source}>",
            f"%c{i} = arith.{op} %b{i} : tensor<?x{source}> to tensor<?x{result}>",
            f"%r{i} = arith.bitcast %c{i} : tensor<?x{result}> to {taken}",
        ]
    names, types = ", ".join(f"%r{i}" for i in range(len(cases))), ", ".join(results)
    head = f"func.func @f({', '.join(arguments)}) -> ({types}) {{"
    text = "\n".join([head, *lines, f"return {names} : {types}", "}"])
    inputs = [x.view(np.int8) if x.itemsize == 1 else x for _, x, _, _ in cases]
    found = compile_function(text, target)(*inputs).results
    return [x.view(dtype_of(case[3])) for x, case in zip(found, cases, strict=True)]


def assert_same_numbers(found, wanted):
    found, wanted = (x.astype(np.float64) for x in (found, wanted))
    np.testing.assert_array_equal(found, wanted)
    np.testing.assert_array_equal(*(np.signbit(x[~np.isnan(x)]) for x in (found, wanted)))


def every_number(element):
    return np.arange(256, dtype=np.uint8).view(dtype_of(element))


@pytest.mark.filterwarnings("ignore:.*encountered in cast")
def test_every_fp8_widens(target):
    wide = ["f32", "f16", "bf16", "f64", "f32", "f32", "f32", "f32"]
    pairs = zip([*SIGNED, "f8E8M0FNU"], wide, strict=True)
    cases = [("extf", every_number(small), small, large) for small, large in pairs]
    for (_, x, _, _), found in zip(cases, convert(target, cases), strict=True):
        assert_same_numbers(found, x)


@pytest.mark.filterwarnings("ignore:.*encountered in cast")
def test_rounding_to_fp8(target):
    """Every f16 holds each tie and its neighbours, and each bf16 each size."""
    halves = np.arange(2**16, dtype=np.uint16)
    sources = {"f16": halves.view(np.float16), "bf16": halves.view(DTYPES["bf16"])}
    sources["f32"] = np.concatenate([x.astype(np.float32) for x in sources.values()])
    pairs = [("f16", "f8E4M3FN"), ("bf16", "f8E5M2"), *(("f32", small) for small in SIGNED)]
    cases = [("truncf", sources[large], large, small) for large, small in pairs]
    for (_, x, _, small), found in zip(cases, convert(target, cases), strict=True):
        assert_same_numbers(found, x.astype(np.float32).astype(dtype_of(small)))


def test_f64_rounds_once_and_integers_convert(target):
    small = "f8E4M3FN"
    numbers = np.float32([-448, -1.75, 0.5, 2.5, 300, np.nan]).astype(DTYPES[small])
    found = convert(
        target,
        [
            ("truncf", np.float64([17, 17 + 2**-40, 19 - 2**-40, 464, 464 + 2**-40]), "f64", small),
            ("sitofp", np.int32([-17, 19, 0, 500]), "i32", small),
            ("uitofp", np.int8([-1, 3]), "i8", small),
            ("fptosi", numbers, small, "i8"),
        ],
    )
    wanted = [[16, 18, 18, 448, np.nan], [-16, 20, 0, np.nan], [256, 3], [-128, -1, 0, 2, 127, 0]]
    for x, y in zip(found, wanted, strict=True):
        assert_same_numbers(x, np.array(y))
