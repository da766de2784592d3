//===- Bytecode.cpp - The dialect's version in bytecode -------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A public op's properties are stored by name, so bytecode without a later
// clause still opens. A new optional operand changes `operandSegmentSizes`: it
// needs a new version here, and an upgrade in `readProperties`.
//
//===----------------------------------------------------------------------===//

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "pluck/Dialect/Pluck/IR/Operator.h"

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

LogicalResult pluck::detail::readProperties(DialectBytecodeReader &reader,
                                            OperationState &state,
                                            OpaqueProperties properties) {
  DictionaryAttr named;
  if (failed(reader.readAttribute(named)))
    return failure();
  return state.name.setOpPropertiesFromAttribute(
      state.name, properties, named, [&] { return reader.emitError(); });
}

void pluck::detail::writeProperties(DialectBytecodeWriter &writer,
                                    Operation *op) {
  Attribute named = op->getPropertiesAsAttribute();
  writer.writeAttribute(named ? named : DictionaryAttr::get(op->getContext()));
}

void PluckDialect::registerBytecodeInterface() {
  addInterfaces<BytecodeInterface>();
}
