//===- Bytecode.cpp - The dialect's version in bytecode -------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A public op's properties are stored by name, so bytecode without a later
// clause still opens. A new optional operand changes `operandSegmentSizes`: it
// needs a new version here, and a line in `kAddedOperands`.
//
//===----------------------------------------------------------------------===//

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "pluck/Dialect/Pluck/IR/MoEOps.h"

using namespace mlir;
using namespace mlir::pluck;

static constexpr uint64_t kCurrentVersion = 4;

namespace {
/// An optional operand that `version` added after the others of `op`.
struct AddedOperand {
  uint64_t version;
  StringLiteral op;
};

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

  /// Before version 4, `scales` was the only optional operand of a dispatch, so
  /// the number of operands said whether it was there.
  LogicalResult upgradeFromVersion(Operation *top,
                                   const DialectVersion &version) const final {
    if (static_cast<const Version &>(version).number < 4)
      top->walk([](MoEDispatchOp op) {
        op.getProperties().operandSegmentSizes = {1, 1,
                                                  op->getNumOperands() > 2, 0};
      });
    return success();
  }
};
} // namespace

static constexpr AddedOperand kAddedOperands[] = {
    {2, "pluck.sparse_attention_grad"},
    {3, "pluck.sparse_attention"},
    {3, "pluck.sparse_attention_grad"}};

/// Marks the operands that are newer than the bytecode as absent.
static DictionaryAttr upgradeProperties(DictionaryAttr named, OperationName op,
                                        uint64_t version) {
  constexpr StringLiteral kSegments = "operandSegmentSizes";
  auto stored = named.getAs<DenseI32ArrayAttr>(kSegments);
  if (!stored)
    return named;
  SmallVector<int32_t> segments(stored.asArrayRef());
  for (const AddedOperand &added : kAddedOperands)
    if (added.version > version && added.op == op.getStringRef())
      segments.push_back(0);
  NamedAttrList upgraded(named);
  upgraded.set(kSegments, DenseI32ArrayAttr::get(op.getContext(), segments));
  return upgraded.getDictionary(op.getContext());
}

LogicalResult pluck::detail::readProperties(DialectBytecodeReader &reader,
                                            OperationState &state,
                                            OpaqueProperties properties) {
  DictionaryAttr named;
  if (failed(reader.readAttribute(named)))
    return failure();
  FailureOr<const DialectVersion *> version =
      reader.getDialectVersion<PluckDialect>();
  if (failed(version))
    return reader.emitError("requires the version of the pluck dialect");
  named = upgradeProperties(named, state.name,
                            static_cast<const Version *>(*version)->number);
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
