//===- pluck-compile.cpp - A program to PTX and C -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runner/Files.h"
#include "Runner/Module.h"
#include "Runner/Tool.h"
#include "pluck/Pipelines/Compile.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::pluck;
namespace cl = llvm::cl;

int main(int argc, char **argv) {
  cl::OptionCategory category("Options");
  cl::opt<std::string> input(cl::Positional, cl::desc("<program.mlir>"),
                             cl::cat(category));
  cl::opt<std::string> directory(
      "o", cl::value_desc("DIR"),
      cl::desc("Where to write the .h, .c and .ptx or .o"), cl::cat(category));
  cl::opt<std::string> target("target", cl::init("sm_80"), cl::value_desc("T"),
                              cl::cat(category),
                              cl::desc("sm_80 (the default), sm_86, sm_89, "
                                       "sm_90, sm_90a, sm_100, sm_120 or cpu"));
  cl::opt<std::string> prefix(
      "prefix", cl::value_desc("P"), cl::cat(category),
      cl::desc("The start of every C name (default: the file's stem)"));
  cl::opt<bool> native(
      "native", cl::cat(category),
      cl::desc("For the cpu target, use all of this processor's instructions"));
  cl::opt<std::string> weights(
      "weights", cl::value_desc("W.safetensors"), cl::cat(category),
      cl::desc("Write constants of over 4 KiB to this file, for _set_weights"));
  cl::opt<bool> cubin("cubin", cl::cat(category),
                      cl::desc("Embed ptxas's code for the target, so that a "
                               "first call need not compile"));
  cl::opt<bool> forPython(
      "python-module", cl::Hidden, cl::cat(category),
      cl::desc("Write only the file that the Python package loads, as -o"));
  Tool tool(argc, argv, category, "Compiles a Pluck program to PTX and C.\n");
  if (tool.onlyListsTunables())
    return tool.listTunables(target);
  if (!input.getNumOccurrences() || !directory.getNumOccurrences())
    return tool.fail(
        llvm::createStringError("requires a program and -o DIR; see --help"));

  OwningOpRef<ModuleOp> program = tool.readProgram(input);
  if (!program)
    return 1;
  std::string stem =
      input == "-" ? "stdin" : llvm::sys::path::stem(input).str();
  FailureOr<CompiledProgram> compiled =
      tool.compile(*program, {.target = target,
                              .prefix = prefix.empty() ? stem : prefix,
                              .headerName = forPython ? "" : stem + ".h",
                              .native = native,
                              .weights = weights.getNumOccurrences() > 0,
                              .cubin = cubin});
  if (failed(compiled))
    return 1;

  if (forPython) {
    llvm::Error error = writeModule(*compiled, directory);
    return error ? tool.fail(std::move(error)) : 0;
  }
  if (std::error_code error = llvm::sys::fs::create_directories(directory))
    return tool.fail(fileError(directory, error.message()));
  std::string base = directory + "/" + stem;
  SmallVector<OutputFile, 4> files = {
      {base + ".h", {compiled->header}},
      {base + ".c", {compiled->source}},
      target == "cpu" ? OutputFile{base + ".o", {compiled->object}}
                      : OutputFile{base + ".ptx", {compiled->ptx}}};
  if (weights.getNumOccurrences())
    files.push_back({weights, {compiled->weights}});
  for (const OutputFile &file : files)
    if (llvm::sys::fs::equivalent(file.path, input))
      return tool.fail(
          fileError(input, "would be overwritten by its own output"));
  if (llvm::Error error = writeFiles(files))
    return tool.fail(std::move(error));
  return 0;
}
