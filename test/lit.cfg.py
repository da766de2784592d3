"""Configures lit. `config` comes from lit itself."""

import os

import lit.formats

config = globals()["config"]
binary_dir = config.pluck_binary_dir
sim_dir = os.path.join(binary_dir, "lib", "sim")

config.name = "Pluck"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".mlir", ".test", ".c", ".ptx"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(binary_dir, "test")

config.environment["PATH"] = os.pathsep.join(
    [
        os.path.join(binary_dir, "bin"),
        config.llvm_tools_dir,
        os.path.join(config.cuda_root, "bin"),
        os.environ["PATH"],
    ]
)
config.substitutions += [
    ("%cc", config.c_compiler),
    ("%cxx", config.cxx_compiler),
    ("%cuda_include", os.path.join(config.cuda_root, "include")),
    ("%link_sim", f"-L{sim_dir} -Wl,-rpath,{sim_dir} -l:libcuda.so.1"),
    ("%llvm_lib_dir", config.llvm_lib_dir),
    ("%pluck_lib_dir", os.path.join(binary_dir, "lib")),
]
