//===- LoadedProgram.cpp - Generated C, built and loaded ------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runner/LoadedProgram.h"

#include "BuildPaths.inc"
#include "Runner/Files.h"
#include "Target/C/Interface.h"
#include "Target/Toolkit.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

using namespace mlir;
using namespace mlir::pluck;
using llvm::createStringError;
using llvm::formatv;

static std::string emitThunk(const EntryPoint &entry, bool isPlan) {
  SmallVector<StringRef> types;
  for (Type input : entry.type.getInputs()) {
    auto tensor = dyn_cast<RankedTensorType>(input);
    if (!tensor || !isPlan)
      types.push_back(tensor ? "void *" : getCType(input));
    types.append(tensor ? tensor.getNumDynamicDims() : 0, "int64_t");
  }
  if (isPlan) {
    types.append(2, "void *");
  } else {
    types.append(llvm::count(entry.inPlaceArguments, std::nullopt), "void *");
    types.append({"void *", "size_t"});
    types.append(entry.grid.empty() ? 1 : 2, "void *");
  }
  SmallVector<std::string> arguments;
  for (auto [i, type] : llvm::enumerate(types))
    arguments.push_back(formatv("*({0} *)arguments[{1}]", type, i));
  return formatv("int pluck_thunk_{0}(void **arguments) {{\n  return {1};\n}\n",
                 isPlan ? "plan" : "call",
                 formatCall(entry.cName + (isPlan ? "_plan" : ""), arguments));
}

static llvm::Error runCompiler(ArrayRef<std::string> arguments, bool usesMPI) {
  const char *name = usesMPI ? "MPICC" : "CC";
  const char *variable = std::getenv(name);
  SmallVector<StringRef> command;
  llvm::SplitString(variable ? variable : "", command);
  if (command.empty())
    command.push_back(usesMPI ? "mpicc" : "cc");
  llvm::ErrorOr<std::string> compiler =
      llvm::sys::findProgramByName(command.front());
  if (!compiler)
    return createStringError("cannot find the C compiler '" + command.front() +
                             "'; install one, or set " + name);
  llvm::append_range(command, arguments);
  std::string cause;
  if (llvm::sys::ExecuteAndWait(*compiler, command, std::nullopt, {}, 0, 0,
                                &cause) != 0)
    return createStringError(*compiler + " could not build the generated C. " +
                             cause);
  return llvm::Error::success();
}

llvm::Expected<SharedLibrary> SharedLibrary::build(const Sources &sources) {
  SmallString<128> folder;
  if (std::error_code error =
          llvm::sys::fs::createUniqueDirectory("pluck-run", folder))
    return createStringError("cannot make a temporary folder: " +
                             error.message());
  llvm::scope_exit cleanUp(
      [&] { std::ignore = llvm::sys::fs::remove_directories(folder); });
  std::string base = (folder + "/program").str();
  if (llvm::Error error = writeFiles(
          {{base + ".c", {sources.source}}, {base + ".o", {sources.object}}}))
    return error;

  std::vector<std::string> arguments = {"-O1",       "-shared", "-fPIC",
                                        base + ".c", "-o",      base + ".so"};
  if (!sources.object.empty())
    llvm::append_values(arguments, base + ".o", "-L" PLUCK_LLVM_LIBRARY_DIR,
                        "-Wl,-rpath," PLUCK_LLVM_LIBRARY_DIR, "-lomp", "-lm");
  for (StringRef name : {"include/cuda.h", "../nccl/include/nccl.h"})
    if (std::optional<std::string> header = findToolkitFile(name);
        header && sources.usesCUDA)
      arguments.push_back("-I" + llvm::sys::path::parent_path(*header).str());
  if (llvm::Error error = runCompiler(arguments, sources.usesMPI))
    return error;

  // MPI's own plugins need its symbols.
  void *handle =
      dlopen((base + ".so").c_str(),
             RTLD_NOW | (sources.usesMPI ? RTLD_GLOBAL : RTLD_LOCAL));
  if (!handle)
    return createStringError(
        formatv("cannot load the generated code: {0}", dlerror()));
  return SharedLibrary{handle};
}

llvm::Expected<LoadedProgram>
LoadedProgram::build(const CompiledProgram &program) {
  const EntryPoint &entry = program.entryPoints.front();
  bool isForCPU = !program.object.empty();
  llvm::Expected<SharedLibrary> library = SharedLibrary::build(
      {program.source + emitThunk(entry, true) + emitThunk(entry, false),
       program.object, !isForCPU, isForCPU && !entry.grid.empty()});
  if (!library)
    return library.takeError();
  LoadedProgram loaded{};
  library->find(loaded.plan, "pluck_thunk_plan");
  library->find(loaded.call, "pluck_thunk_call");
  library->find(loaded.load, program.prefix + "_load");
  library->find(loaded.check, program.prefix + "_check");
  library->find(loaded.error, program.prefix + "_error");
  return loaded;
}
