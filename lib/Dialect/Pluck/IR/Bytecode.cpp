//===- Bytecode.cpp - The dialect's version in bytecode -------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Bytecode stores an op's properties by position. So a new attribute or operand
// on a public op needs a new version here, and a `readProperties` that still
// reads the older layouts.
//
//===----------------------------------------------------------------------===//

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "pluck/Dialect/Pluck/IR/PluckDialect.h"

using namespace mlir;
using namespace mlir::pluck;

static constexpr uint64_t kCurrentVersion = 1;

namespace {
struct Version : DialectVersion {
  uint64_t number = 0;
};

struct BytecodeInterface : BytecodeDialectInterface {
  explicit BytecodeInterface(Dialect *dialect)
      : BytecodeDialectInterface(dialect) {}

  void writeVersion(DialectBytecodeWriter &writer) const final {
    writer.writeVarInt(kCurrentVersion);
  }

  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const final {
    auto version = std::make_unique<Version>();
    if (failed(reader.readVarInt(version->number)))
      return nullptr;
    if (version->number > kCurrentVersion) {
      reader.emitError() << "requires version " << kCurrentVersion
                         << " of the pluck dialect or an older one, but found "
                         << version->number << "; use a newer Pluck";
      return nullptr;
    }
    return version;
  }
};
} // namespace

void PluckDialect::registerBytecodeInterface() {
  addInterfaces<BytecodeInterface>();
}
