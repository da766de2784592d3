//===- InPlace.cpp - Arguments that are results too -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "pluck/Dialect/Pluck/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::pluck;

BlockArgument pluck::findInPlaceArgument(func::FuncOp function,
                                         unsigned number) {
  for (BlockArgument argument :
       function.getArguments().take_front(function.getNumArguments()))
    if (auto mark = function.getArgAttrOfType<IntegerAttr>(
            argument.getArgNumber(), kInPlaceAttr);
        mark && mark.getValue() == number)
      return argument;
  return nullptr;
}

LogicalResult pluck::verifyInPlaceArguments(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments()) {
    Attribute mark = function.getArgAttr(argument.getArgNumber(), kInPlaceAttr);
    if (!mark)
      continue;
    auto refuse = [&] {
      return function.emitOpError()
             << "requires " << kInPlaceAttr << " on argument "
             << argument.getArgNumber() << " to name ";
    };
    auto literal = dyn_cast<IntegerAttr>(mark);
    if (!literal || literal.getType().isInteger(1) ||
        literal.getValue().uge(function.getNumResults()))
      return refuse() << "one of the " << function.getNumResults()
                      << " results, but found " << mark;
    auto number = static_cast<unsigned>(literal.getValue().getZExtValue());
    Type result = function.getResultTypes()[number];
    if (result != argument.getType() || !isa<RankedTensorType>(result))
      return refuse() << "a tensor of its own type, " << argument.getType()
                      << ", but found " << result;
    if (findInPlaceArgument(function, number) != argument)
      return refuse() << "a result that no other argument names, but found "
                      << number;
  }
  return success();
}
