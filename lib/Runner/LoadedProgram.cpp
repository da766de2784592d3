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

#include <dlfcn.h>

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
    types.append({"void *", "size_t", "void *"});
  }
  SmallVector<std::string> arguments;
  for (auto [i, type] : llvm::enumerate(types))
    arguments.push_back(formatv("*({0} *)arguments[{1}]", type, i));
  return formatv("int pluck_thunk_{0}(void **arguments) {{\n  return {1};\n}\n",
                 isPlan ? "plan" : "call",
                 formatCall(entry.cName + (isPlan ? "_plan" : ""), arguments));
}

static llvm::Error runCompiler(ArrayRef<std::string> arguments) {
  const char *variable = std::getenv("CC");
  SmallVector<StringRef> command;
  llvm::SplitString(variable ? variable : "", command);
  if (command.empty())
    command.push_back("cc");
  llvm::ErrorOr<std::string> compiler =
      llvm::sys::findProgramByName(command.front());
  if (!compiler)
    return createStringError("cannot find the C compiler '" + command.front() +
                             "'; install one, or set CC");
  llvm::append_range(command, arguments);
  std::string cause;
  if (llvm::sys::ExecuteAndWait(*compiler, command, std::nullopt, {}, 0, 0,
                                &cause) != 0)
    return createStringError(*compiler + " could not build the generated C. " +
                             cause);
  return llvm::Error::success();
}

llvm::Expected<LoadedProgram>
LoadedProgram::build(const CompiledProgram &program) {
  SmallString<128> folder;
  if (std::error_code error =
          llvm::sys::fs::createUniqueDirectory("pluck-run", folder))
    return createStringError("cannot make a temporary folder: " +
                             error.message());
  llvm::scope_exit cleanUp(
      [&] { std::ignore = llvm::sys::fs::remove_directories(folder); });
  std::string base = (folder + "/program").str();
  const EntryPoint &entry = program.entryPoints.front();
  std::string thunks = emitThunk(entry, true) + emitThunk(entry, false);
  if (llvm::Error error = writeFiles({{base + ".c", {program.source, thunks}},
                                      {base + ".o", {program.object}}}))
    return error;

  std::vector<std::string> arguments = {"-O1",       "-shared", "-fPIC",
                                        base + ".c", "-o",      base + ".so"};
  if (!program.object.empty()) {
    llvm::append_values(arguments, base + ".o", "-L" PLUCK_LLVM_LIBRARY_DIR,
                        "-Wl,-rpath," PLUCK_LLVM_LIBRARY_DIR, "-lomp", "-lm");
  } else if (std::optional<std::string> header =
                 findToolkitFile("include/cuda.h")) {
    arguments.push_back("-I" + llvm::sys::path::parent_path(*header).str());
  }
  if (llvm::Error error = runCompiler(arguments))
    return error;

  void *library = dlopen((base + ".so").c_str(), RTLD_NOW);
  if (!library)
    return createStringError(
        formatv("cannot load the generated code: {0}", dlerror()));
  LoadedProgram loaded{};
  auto find = [&]<typename T>(T &function, const std::string &name) {
    function = reinterpret_cast<T>(dlsym(library, name.c_str()));
  };
  find(loaded.plan, "pluck_thunk_plan");
  find(loaded.call, "pluck_thunk_call");
  find(loaded.load, program.prefix + "_load");
  find(loaded.check, program.prefix + "_check");
  find(loaded.error, program.prefix + "_error");
  return loaded;
}
