//===- AttentionOperands.h - What both attention ops take -----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_DIALECT_PLUCK_IR_ATTENTIONOPERANDS_H
#define PLUCK_LIB_DIALECT_PLUCK_IR_ATTENTIONOPERANDS_H

#include "pluck/Dialect/Pluck/IR/AttentionOps.h"

namespace mlir::pluck {

/// The operands and clauses that the attention ops have in common, as tensors
/// or as memrefs.
struct AttentionOperands : AttentionClauses {
  /// `op` is any of those ops, or its adaptor.
  template <typename OpTy>
  static AttentionOperands of(OpTy op) {
    AttentionOperands all;
    all.q = op.getQ();
    all.k = op.getK();
    all.v = op.getV();
    all.sinks = op.getSinks();
    if (FloatAttr literal = op.getScaleAttr())
      all.scale = literal.getValueAsDouble();
    if (FloatAttr literal = op.getSoftcapAttr())
      all.softcap = literal.getValueAsDouble();
    if constexpr (requires { op.getIndices(); }) {
      all.columns = op.getIndices();
    } else {
      all.offsets = op.getOffsets();
      all.columns = op.getColumns();
      all.keyPaddingMask = op.getKeyPaddingMask();
      all.attnMask = op.getAttnMask();
      all.causal = op.getCausal();
      all.block = static_cast<int>(op.getBlock().value_or(1));
    }
    return all;
  }

  Type getElementType() const {
    return cast<ShapedType>(q.getType()).getElementType();
  }
  /// Whether one pattern serves all of `dimension`: 0 is batches, 1 is heads.
  bool sharesPattern(int64_t dimension) const {
    return isOne(columns, dimension) &&
           (hasLists() || isOne(offsets, dimension));
  }
  /// Whether one pool of keys serves what may be several batches.
  bool sharesKeys() const { return isOne(k, 0) && isOne(v, 0) && !isOne(q, 0); }

  /// Whether the rows are lists of one length. They have no `offsets`, and
  /// `columns` has a dimension for the queries.
  bool hasLists() const { return !offsets; }
  int getColumnFault() const {
    return hasLists() ? int{SelectedAttentionOp::BadIndex}
                      : int{SparseAttentionOp::BadColumn};
  }

  Value q, k, v, offsets, columns;

private:
  static bool isOne(Value array, int64_t dimension) {
    return cast<ShapedType>(array.getType()).getDimSize(dimension) == 1;
  }
};

/// An array of rank 1 as a result of `pluck.csr_pattern`, which has `type`.
Value viewAsPattern(ImplicitLocOpBuilder &builder, Value array, Type type);

} // namespace mlir::pluck

#endif // PLUCK_LIB_DIALECT_PLUCK_IR_ATTENTIONOPERANDS_H
