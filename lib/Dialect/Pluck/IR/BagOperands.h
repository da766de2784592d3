//===- BagOperands.h - What the ops on ids take ---------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Lookups, bags, MoE's combine and their gradients all read ids that name rows
// of a table, and group them into bags. In a lookup each id is a bag. In a
// combine the slots are the ids, and each token is a bag.
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_DIALECT_PLUCK_IR_BAGOPERANDS_H
#define PLUCK_LIB_DIALECT_PLUCK_IR_BAGOPERANDS_H

#include "mlir/IR/Builders.h"
#include "pluck/Dialect/Pluck/IR/BagOps.h"
#include "pluck/Dialect/Pluck/IR/EmbeddingOps.h"

namespace mlir::pluck {

/// A clause that is a value or a literal. Null if it is neither.
inline OpFoldResult joinSize(Value value, Attribute literal) {
  return value ? OpFoldResult(value) : literal;
}

/// The `rows` clause of an op or its adaptor.
template <typename OpTy>
OpFoldResult getRowsOf(OpTy op) {
  return joinSize(op.getDynamicRows(), op.getStaticRowsAttr());
}

/// How an update changes a row by the sum of its ids' gradients.
struct UpdateOperands {
  static constexpr double kDefaultEps = 1e-10;

  /// Adagrad's state. Without one, the scaled sum is added.
  Value state;
  /// The scale or the rate, and Adagrad's `eps`: values, or float attributes.
  OpFoldResult scale, eps;
  /// Whether the op is a `pluck.embedding_step`. Its gradient's rows are then
  /// the update's ids, and `offset` is the update's own.
  bool isStep = false;
  OpFoldResult offset;
};

/// The operands and clauses of any of those ops, as tensors or as memrefs.
/// Those that an op lacks are null.
struct BagOperands : EmbeddingClauses {
  enum Fault : uint8_t { BadId, BadOffset, BadUpdateId };

  /// `op` is an op, or its adaptor.
  template <typename OpTy>
  static BagOperands of(OpTy op) {
    BagOperands result;
    if constexpr (requires { op.getSlots(); }) {
      result.ids = op.getSlots();
      result.areSlots = result.skipsMinusOne = true;
    } else {
      result.ids = op.getIds();
    }
    if constexpr (requires { op.getValues(); }) {
      result.skipsMinusOne = true;
      result.grad = op.getValues();
    }
    if constexpr (requires { op.getDynamicScale(); })
      result.update.scale =
          joinSize(op.getDynamicScale(), op.getStaticScaleAttr());
    if constexpr (requires { op.getDynamicRate(); }) {
      result.skipsMinusOne = true;
      result.update.scale =
          joinSize(op.getDynamicRate(), op.getStaticRateAttr());
    }
    if constexpr (requires { op.getState(); }) {
      result.update.state = op.getState();
      result.update.eps =
          op.getEpsAttr() ? op.getEpsAttr()
                          : Builder(result.ids.getContext())
                                .getF64FloatAttr(UpdateOperands::kDefaultEps);
    }
    if constexpr (requires { op.getUpdateOffset(); }) {
      result.update.isStep = true;
      result.update.offset = op.getUpdateOffset();
    }
    if constexpr (requires { op.getOffsets(); })
      result.offsets = op.getOffsets();
    if constexpr (requires { result.mode = op.getMode(); })
      result.mode = op.getMode();
    if constexpr (requires { op.getDynamicOffset(); })
      result.offset = joinSize(op.getDynamicOffset(), op.getStaticOffsetAttr());
    if constexpr (requires { op.getPaddingIdx(); })
      result.paddingIdx = op.getPaddingIdx();
    if constexpr (requires { op.getScaleGradByFreq(); })
      result.scaleGradByFreq = op.getScaleGradByFreq();
    if constexpr (requires { op.getWeights(); })
      result.weights = op.getWeights();
    if constexpr (requires { op.getTable(); })
      result.table = op.getTable();
    if constexpr (requires {
                    op.getRows();
                    op.getSlots();
                  })
      result.table = op.getRows();
    if constexpr (requires { op.getGrad(); })
      result.grad = op.getGrad();
    if constexpr (requires { op.getDynamicRows(); })
      result.rows = getRowsOf(op);
    return result;
  }

  Value ids, offsets, grad;
  /// The table's rows, where the op has no table or need not have one.
  OpFoldResult rows;
  BagMode mode = BagMode::Sum;
  /// Whether the last dimension of `ids` is a bag.
  bool areSlots = false;
  bool skipsMinusOne = false;
  UpdateOperands update;
};

} // namespace mlir::pluck

#endif // PLUCK_LIB_DIALECT_PLUCK_IR_BAGOPERANDS_H
