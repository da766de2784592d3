//===- Replacement.h - Builds what replaces one op ------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_BUILDER_REPLACEMENT_H
#define PLUCK_LIB_BUILDER_REPLACEMENT_H

#include "Builder/Builder.h"
#include "Dialect/Pluck/IR/Internal/Marks.h"
#include "pluck/Dialect/Pluck/IR/Operator.h"

namespace mlir::pluck::kernels {

/// Builds just before an op. When it is destroyed, it puts what it built in a
/// fixed order.
class ReplacementBuilder : public Builder {
public:
  /// Faults are reported only if `op` has a site.
  ReplacementBuilder(Operation *op, bool reportFaults)
      : Builder(op->getLoc(), op), replaced(op), reportsAny(reportFaults),
        before(op->getPrevNode()) {
    if (reportFaults)
      faultSite = marks::kFaultSite.get(op).value_or(0);
  }
  ~ReplacementBuilder() {
    sortPureOps(before ? std::next(before->getIterator())
                       : replaced->getBlock()->begin(),
                replaced->getIterator());
  }

  bool reportsFaults() const { return faultSite != 0 || pickedSite; }
  /// The site of fault number `kind` of the op.
  Int getFaultSite(int kind) {
    return pickedSite ? Int(*this, pickedSite) + kind : i64(faultSite + kind);
  }
  /// For a batch, whose first site is that of a member. It may be 0 for none.
  void setFaultSite(const Int &site) {
    pickedSite = reportsAny && site.known() != 0 ? site.get() : nullptr;
  }
  /// A float clause in `type`. Without the clause it is 1.
  Float getNumber(OpFoldResult clause, Type type) {
    if (auto value = dyn_cast_if_present<Value>(clause))
      return Float(*this, value).to(type);
    return real(
        type, clause
                  ? cast<FloatAttr>(cast<Attribute>(clause)).getValueAsDouble()
                  : 1);
  }

protected:
  Operation *replaced;
  /// Whether ops that have a site report their faults.
  bool reportsAny;

private:
  Operation *before;
  int64_t faultSite = 0;
  Value pickedSite;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_BUILDER_REPLACEMENT_H
