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

static std::string emitThunk(const EntryPoint &entry, bool isPlan,
                             const Twine &suffix) {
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
                 (isPlan ? "plan" : "call") + suffix.str(),
                 formatCall(entry.cName + (isPlan ? "_plan" : ""), arguments));
}

std::string pluck::emitThunks(const EntryPoint &entry, const Twine &suffix) {
  return emitThunk(entry, true, suffix) + emitThunk(entry, false, suffix);
}

std::string pluck::getInstalledFile(const Twine &name) {
  std::string tool = llvm::sys::fs::getMainExecutable(
      "", reinterpret_cast<void *>(&emitThunk));
  return (llvm::sys::path::parent_path(tool) + "/../lib/" + name).str();
}

/// LLVM's libomp: one that was installed with Pluck, or else LLVM's own.
static std::string findOpenMP() {
  std::string installed = getInstalledFile("libomp.so.5");
  return llvm::sys::fs::exists(installed) ? installed
                                          : PLUCK_LLVM_LIBRARY_DIR "/libomp.so";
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

llvm::Error
SharedLibrary::withFile(const Sources &sources,
                        function_ref<llvm::Error(const std::string &)> use) {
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
    llvm::append_values(arguments, base + ".o", "-lm");
  if (std::string openMP = findOpenMP();
      !sources.object.empty() && !sources.hasOwnThreads)
    llvm::append_values(arguments, openMP,
                        "-Wl,-rpath," +
                            llvm::sys::path::parent_path(openMP).str());
  if (sources.usesCUDA && !findToolkitFile("include/cuda.h") &&
      !llvm::sys::fs::exists("/usr/include/cuda.h"))
    return createStringError(
        "cannot find the CUDA toolkit's include/cuda.h; set CUDA_HOME");
  for (StringRef name : {"include/cuda.h", "../nccl/include/nccl.h"})
    if (std::optional<std::string> header = findToolkitFile(name);
        header && sources.usesCUDA)
      arguments.push_back("-I" + llvm::sys::path::parent_path(*header).str());
  if (llvm::Error error = runCompiler(arguments, sources.usesMPI))
    return error;
  return use(base + ".so");
}

llvm::Expected<SharedLibrary> SharedLibrary::build(const Sources &sources) {
  SharedLibrary library = {};
  if (llvm::Error error = withFile(sources, [&](const std::string &path) {
        // MPI's own plugins need its symbols.
        library.handle =
            dlopen(path.c_str(),
                   RTLD_NOW | (sources.usesMPI ? RTLD_GLOBAL : RTLD_LOCAL));
        return library.handle
                   ? llvm::Error::success()
                   : createStringError(formatv(
                         "cannot load the generated code: {0}", dlerror()));
      }))
    return error;
  return library;
}

llvm::Expected<LoadedProgram>
LoadedProgram::build(const CompiledProgram &program) {
  const EntryPoint &entry = program.entryPoints.front();
  bool isForCPU = !program.object.empty();
  llvm::Expected<SharedLibrary> library =
      SharedLibrary::build({program.source + emitThunks(entry), program.object,
                            !isForCPU, isForCPU && !entry.grid.empty()});
  if (!library)
    return library.takeError();
  LoadedProgram loaded{};
  library->find(loaded.plan, "pluck_thunk_plan");
  library->find(loaded.call, "pluck_thunk_call");
  library->find(loaded.setWeights, program.prefix + "_set_weights");
  library->find(loaded.load, program.prefix + "_load");
  library->find(loaded.check, program.prefix + "_check");
  library->find(loaded.error, program.prefix + "_error");
  return loaded;
}
