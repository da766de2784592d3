//===- Module.cpp - The library that the Python package loads -------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runner/Module.h"

#include "Conversion/HostToEmitC/CText.h"
#include "Runner/Files.h"
#include "Runner/LoadedProgram.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::pluck;
namespace json = llvm::json;

static constexpr const char *kThreads =
#include "Threads.inc.h"
    ;

/// A scalar has no shape, and a dynamic size is -1.
static json::Object describe(Type type) {
  json::Object fields{
      {"element", llvm::formatv("{0}", getElementTypeOrSelf(type)).str()}};
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    fields["shape"] =
        json::Array(llvm::map_to_vector(tensor.getShape(), [](int64_t size) {
          return std::max<int64_t>(size, -1);
        }));
  return fields;
}

static json::Value describe(const EntryPoint &entry) {
  json::Array arguments, results;
  for (Type type : entry.type.getInputs())
    arguments.push_back(describe(type));
  for (auto [type, argument] :
       llvm::zip(entry.type.getResults(), entry.inPlaceArguments)) {
    json::Object fields = describe(type);
    if (argument)
      fields["in_place"] = *argument;
    results.push_back(std::move(fields));
  }
  return json::Object{{"name", json::fixUTF8(entry.name)},
                      {"arguments", std::move(arguments)},
                      {"results", std::move(results)}};
}

llvm::Error pluck::writeModule(const CompiledProgram &program,
                               const std::string &path) {
  bool isForCPU = !program.object.empty();
  std::string source = (isForCPU ? kThreads : "") + program.source;
  json::Array entries;
  for (const EntryPoint &entry : program.entryPoints) {
    if (!entry.grid.empty())
      return llvm::createStringError(
          "@" + entry.name +
          " is sharded; call it through pluck-run or the generated C");
    source += emitThunks(entry, Twine(entries.size()));
    entries.push_back(describe(entry));
  }
  source +=
      "const char pluck_description[] = " +
      quoteForC(llvm::formatv("{0}", json::Value(std::move(entries))).str()) +
      ";\n";
  return SharedLibrary::withFile(
      {.source = source,
       .object = program.object,
       .usesCUDA = !isForCPU,
       .hasOwnThreads = true},
      [&](const std::string &built) -> llvm::Error {
        auto file = llvm::MemoryBuffer::getFile(built);
        return file ? writeFiles(OutputFile{path, {(*file)->getBuffer()}})
                    : fileError(built, file.getError().message());
      });
}
