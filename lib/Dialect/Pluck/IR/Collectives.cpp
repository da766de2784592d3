//===- Collectives.cpp - What sharded programs share with their C ---------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Collectives.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::pluck;

std::optional<ShardedInterface> ShardedInterface::of(func::FuncOp function) {
  auto fields = function->getAttrOfType<DictionaryAttr>(kShardedAttr);
  if (!fields)
    return std::nullopt;
  ShardedInterface interface = {
      cast<FunctionType>(fields.getAs<TypeAttr>("whole").getValue()),
      llvm::to_vector(fields.getAs<DenseI64ArrayAttr>("grid").asArrayRef())};
  for (auto tensor :
       fields.getAs<ArrayAttr>("splits").getAsRange<ArrayAttr>()) {
    std::vector<std::vector<int>> &dimensions = interface.splits.emplace_back();
    for (auto axes : tensor.getAsRange<DenseI32ArrayAttr>())
      dimensions.push_back(axes.asArrayRef().vec());
  }
  return interface;
}

void ShardedInterface::attachTo(func::FuncOp function) const {
  Builder builder(function);
  SmallVector<Attribute> tensors;
  for (const std::vector<std::vector<int>> &dimensions : splits)
    tensors.push_back(builder.getArrayAttr(
        llvm::map_to_vector(dimensions, [&](ArrayRef<int> axes) -> Attribute {
          return builder.getDenseI32ArrayAttr(axes);
        })));
  function->setAttr(
      kShardedAttr,
      builder.getDictionaryAttr({{"whole", TypeAttr::get(wholeType)},
                                 {"grid", builder.getDenseI64ArrayAttr(grid)},
                                 {"splits", builder.getArrayAttr(tensors)}}));
}
