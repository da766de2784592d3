"""Configures lit. `config` comes from lit itself."""

import os
import sys

import lit.formats

config = globals()["config"]
binary_dir = config.pluck_binary_dir
sim_dir = os.path.join(binary_dir, "lib", "sim")
cuda_include = os.path.join(config.cuda_root, "include")

config.name = "Pluck"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".mlir", ".test", ".c", ".cu"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(binary_dir, "test")

tool_dirs = [
    os.path.join(binary_dir, "bin"),
    config.llvm_tools_dir,
    os.path.join(config.cuda_root, "bin"),
]
config.environment["PATH"] = os.pathsep.join([*tool_dirs, os.environ["PATH"]])
config.environment["LD_LIBRARY_PATH"] = sim_dir

# The simulator stands in for the runtime of CUDA 13 alone.
if os.path.exists(os.path.join(sim_dir, "libcudart.so.13")):
    config.available_features.add("nvcc")

nvcc = "nvcc -std=c++17 --cudart shared --no-compress -gencode arch=compute_90,code=compute_90"
config.substitutions += [
    ("%cc", f"{config.c_compiler} -std=c11 -Wall -Wextra -Werror -isystem {cuda_include}"),
    ("%cxx", config.cxx_compiler),
    ("%examples", os.path.join(config.pluck_source_dir, "docs", "examples")),
    ("%link_omp", f"-L{config.llvm_lib_dir} -Wl,-rpath,{config.llvm_lib_dir} -lomp -lm"),
    ("%link_sim", f"-L{sim_dir} -lcuda"),
    ("%nvcc_90a", f"{nvcc.replace('_90', '_90a')} -L{sim_dir}"),
    ("%nvcc", f"{nvcc} -L{sim_dir}"),
    ("%pluck_lib_dir", os.path.join(binary_dir, "lib")),
    ("%python", sys.executable),
]
