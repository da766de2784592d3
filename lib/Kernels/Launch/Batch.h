//===- Batch.h - The launches that the members of a batch share -----------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_LAUNCH_BATCH_H
#define PLUCK_LIB_KERNELS_LAUNCH_BATCH_H

#include "Builder/Picker.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::pluck::kernels {

class Host;
struct Launch;

/// The ops that a `Host` builds for: the members of a `pluck.batch`, or one op.
/// A host value *varies* if it is computed from what was picked.
class Batch final : public Picker {
public:
  Batch(Host &host, Operation *op);

  ArrayRef<Operation *> getMembers() const { return members; }
  bool isShared() const { return members.size() > 1; }
  bool varies(Value value) const { return !findVarying(value).empty(); }

  /// Of a host value over all members. These do not vary.
  Int sum(const Int &x);
  Int most(const Int &x);
  Pred any(const Pred &x);
  /// How many members with as much `work` as this one would have all the work.
  Int countPeers(const Int &work);

  /// Output number `i` of the members, which are dispatches.
  Value pickOutput(unsigned i);
  /// Calls `use` with an element op that stands for the members.
  void pickElementOp(function_ref<void(Operation *)> use);
  /// The site of a fault in an element op, or in a dispatch's region.
  Int getFusedSite(Operation *fault);

  /// The member's part of a new buffer, which holds `count` elements for each.
  Value allocate(Type element, const Int &count);
  /// The address of a buffer that was picked or allocated here. Else null.
  static Value getPickedAddress(Value buffer);

  /// Stands for what a kernel adds to its block's number in the grid, to get
  /// the number among the member's blocks.
  Int getBlockShift();
  /// Launches `kernel` for all members. `operands` are one member's.
  void launch(gpu::GPUFuncOp kernel, ArrayRef<Value> operands,
              const Launch &shape);

private:
  Value pickBuffer(ArrayRef<Value> buffers) override;
  Value standIn(Type type, ValueRange operands);
  SetVector<Operation *> findVarying(ValueRange values) const;
  /// A loop over the members, in which `body` gets each one's `wanted` values.
  void sweep(ValueRange wanted,
             function_ref<void(const Int &, ArrayRef<Value>)> body);
  Int combine(const Int &x, function_ref<Int(const Int &, const Int &)> add);

  Host &host;
  SmallVector<Operation *> members;
  Value blockShift;
  /// Each stands for the sum of its operand over the earlier members.
  DenseSet<Operation *> prefixSums;
  DenseMap<Operation *, Int> fusedSites;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_LAUNCH_BATCH_H
