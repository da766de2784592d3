"""Runs sharded programs on real MPI ranks."""

import os
import re
import subprocess

import numpy as np

from pluck_harness.compiler import tool

# The tests start more ranks than there are cores, perhaps as root.
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMP_NUM_THREADS": "1",
}


def mpirun(ranks, *command, folder, status=0):
    done = subprocess.run(
        ["mpirun", "-n", str(ranks), *command],
        cwd=folder,
        env=os.environ | ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == status, done.stderr
    return done


def run(folder, text, ranks, device, inputs, results, *flags, status=0, wrapper=()):
    """Gives the results that were written, and the messages. An input may be a file's name."""
    (folder / "p.mlir").write_text(text)
    arguments = []
    for i, x in enumerate(inputs):
        if isinstance(x, np.ndarray):
            np.save(folder / f"x{i}.npy", x)
        arguments.append(f"--input=x{i}.npy" if isinstance(x, np.ndarray) else f"--input={x}")
    outputs = [folder / f"y{i}.npy" for i in range(results)]
    arguments += [f"--output={path}" for path in outputs]
    command = [*wrapper, tool("pluck-run"), "p.mlir", f"--device={device}", *arguments, *flags]
    done = mpirun(ranks, *command, folder=folder, status=status)
    return [np.load(path) for path in outputs if path.exists()], done.stderr + done.stdout


def annotate(text, grid, **splits):
    """Gives arguments and results (`r0`, ...) of a function of `ops.function` their split axes."""
    head, op, types, ending = text.split("\n", 3)
    kinds = dict(re.findall(r"%(\w+): (tensor<[^>]*>)", head))
    kinds |= {f"r{i}": x for i, x in enumerate(re.findall(r"tensor<[^>]*>", head.split("->")[1]))}
    before, after = [], []
    for name, axes in splits.items():
        lines = after if re.fullmatch(r"r\d", name) else before
        lines.append(f"%{name}_s = shard.sharding @grid split_axes = {axes} : !shard.sharding")
        lines.append(f"%{name}_p = shard.shard %{name} to %{name}_s : {kinds[name]}")
        if lines is before:
            op = re.sub(rf"%{name}\b", f"%{name}_p", op)
        else:
            ending = re.sub(rf"%{name}\b", f"%{name}_p", ending)
    return "\n".join(
        [f"shard.grid @grid(shape = {grid})", head, *before, op, types, *after, ending]
    )


def join(programs):
    """One function @f that calls each program's, so that one start of the ranks runs them all."""
    functions, arguments, results, calls = [], [], [], []
    for n, text in enumerate(programs):
        grid, function = text.split("\n", 1)
        functions.append(function.replace("func.func @f", f"func.func private @f{n}"))
        takes, gives = (
            re.findall(r"tensor<[^>]*>|index", x) for x in function.split("\n")[0].split("->")
        )
        names = [f"%a{n}_{i}" for i in range(len(takes))]
        arguments += map("{}: {}".format, names, takes)
        results += [(f"%c{n}#{i}", kind) for i, kind in enumerate(gives)]
        signature = f"({', '.join(takes)}) -> ({', '.join(gives)})"
        calls.append(f"%c{n}:{len(gives)} = call @f{n}({', '.join(names)}) : {signature}")
    values, kinds = (", ".join(column) for column in zip(*results, strict=True))
    head = f"func.func @f({', '.join(arguments)}) -> ({kinds}) {{"
    return "\n".join([grid, *functions, head, *calls, f"return {values} : {kinds}", "}"])
