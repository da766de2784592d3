//===- Print.cpp - Tensors as text ----------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runner/HostTensor.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::pluck;

static constexpr int64_t kEdgeItems = 3;
static constexpr size_t kLineWidth = 75;

/// The fewest digits that read back as the same number.
static std::string formatFloat(const APFloat &number) {
  if (!number.isFinite())
    return number.isNaN() ? "nan" : number.isNegative() ? "-inf" : "inf";
  bool losesInfo = false;
  APFloat wide = number;
  wide.convert(APFloat::IEEEdouble(), APFloat::rmNearestTiesToEven, &losesInfo);
  double value = wide.convertToDouble();
  if (value == std::trunc(value) && std::abs(value) < 1e8)
    return llvm::formatv("{0}.", llvm::format("%.0f", value));
  std::string text;
  for (int digits = 1; digits <= 17; ++digits) {
    text = llvm::formatv("{0}", llvm::format("%.*g", digits, value));
    if (APFloat(number.getSemantics(), text).bitwiseIsEqual(number))
      break;
  }
  return text;
}

namespace {
class Printer {
public:
  explicit Printer(const HostTensor &tensor)
      : tensor(tensor), shortens(tensor.getElementCount() > 1000) {}

  void print(raw_ostream &os) {
    // The first pass only finds the widest element.
    printSlice(llvm::nulls(), 0, 0);
    printSlice(os, 0, 0);
  }

private:
  std::string format(size_t i) const {
    APInt bits = tensor.getBits(i);
    if (auto type = dyn_cast<FloatType>(tensor.element))
      return formatFloat({type.getFloatSemantics(), bits});
    if (tensor.element.isInteger(1))
      return bits.isOne() ? "True" : "False";
    return llvm::toString(bits, 10, !tensor.element.isUnsignedInteger());
  }

  void printSlice(raw_ostream &os, size_t dimension, size_t position) {
    size_t rank = tensor.shape.size();
    if (dimension == rank) {
      std::string text = format(position);
      width = std::max(width, text.size());
      os << llvm::right_justify(text, width);
      return;
    }
    int64_t size = tensor.shape[dimension];
    std::string newLine =
        std::string(std::max<size_t>(rank - dimension - 1, 1), '\n') +
        std::string(dimension + 1, ' ');
    size_t perLine =
        dimension + 1 < rank
            ? 1
            : std::max<size_t>((kLineWidth - rank) / (width + 1), 1);
    os << '[';
    size_t printed = 0;
    for (int64_t i = 0; i < size; ++i, ++printed) {
      if (i > 0)
        os << (printed % perLine == 0 ? newLine : " ");
      if (shortens && i == kEdgeItems && size > 2 * kEdgeItems) {
        os << "...";
        i = size - kEdgeItems - 1;
      } else {
        printSlice(os, dimension + 1, position * size + i);
      }
    }
    os << ']';
  }

  const HostTensor &tensor;
  bool shortens;
  size_t width = 0;
};
} // namespace

void pluck::print(raw_ostream &os, const HostTensor &tensor) {
  if (tensor.getElementCount() == 0)
    os << "[]";
  else
    Printer(tensor).print(os);
}
