//===- HostTensor.cpp - Tensors in the host's memory ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runner/HostTensor.h"

#include "llvm/ADT/APSInt.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::pluck;
using llvm::createStringError;
using llvm::Expected;
using llvm::formatv;

static unsigned getWidth(Type type) {
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

std::optional<int64_t> pluck::getByteCount(ArrayRef<int64_t> shape,
                                           size_t elementBytes) {
  auto bytes = static_cast<int64_t>(elementBytes);
  for (int64_t size : shape)
    if (size < 0 || llvm::MulOverflow(bytes, size, bytes))
      return std::nullopt;
  return bytes;
}

void Box::forEachRun(
    ArrayRef<int64_t> shape, int64_t begin, int64_t end,
    function_ref<void(int64_t, int64_t, int64_t)> visit) const {
  // A run covers the last dimension that is cut, and those after it.
  size_t cut = shape.size();
  while (cut > 0 && starts[cut - 1] == 0 && sizes[cut - 1] == shape[cut - 1])
    --cut;
  if (begin == end)
    return;
  if (cut-- == 0)
    return visit(begin, begin, end - begin);
  int64_t inner = llvm::product_of(shape.drop_front(cut + 1)),
          length = shape[cut] * inner;
  for (int64_t row = begin / length; row * length < end; ++row) {
    int64_t local = 0, stride = sizes[cut] * inner, rest = row;
    bool isInside = true;
    for (size_t i = cut; i-- > 0; rest /= shape[i], stride *= sizes[i]) {
      int64_t index = rest % shape[i] - starts[i];
      isInside &= index >= 0 && index < sizes[i];
      local += index * stride;
    }
    int64_t first = row * length + starts[cut] * inner;
    int64_t from = std::max(first, begin),
            to =
                std::min({first + sizes[cut] * inner, (row + 1) * length, end});
    if (isInside && from < to)
      visit(from, local + from - first, to - from);
  }
}

Expected<HostTensor> HostTensor::allocate(Type element,
                                          ArrayRef<int64_t> shape) {
  HostTensor tensor = {element, llvm::to_vector(shape)};
  tensor.wholeShape = tensor.shape;
  std::optional<int64_t> bytes = getByteCount(shape, tensor.getElementBytes());
  if (bytes)
    tensor.data = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(
        *bytes, "", llvm::Align(256));
  if (!tensor.data)
    return createStringError(
        formatv("not enough memory for a tensor of shape [{0}]",
                llvm::make_range(shape.begin(), shape.end())));
  return tensor;
}

size_t HostTensor::getElementBytes() const {
  return llvm::divideCeil(getWidth(element), 8U);
}

APInt HostTensor::getBits(size_t i) const {
  uint64_t bits = 0;
  std::memcpy(&bits, data->getBufferStart() + i * getElementBytes(),
              getElementBytes());
  return {getWidth(element), getWidth(element) == 1 ? bits != 0 : bits};
}

void HostTensor::setBits(size_t i, const APInt &bits) {
  std::memcpy(data->getBufferStart() + i * getElementBytes(), bits.getRawData(),
              getElementBytes());
}

static bool hasSameBits(const HostTensor &tensor, Type wanted) {
  if (tensor.element == wanted && !tensor.isVoid)
    return true;
  if (!isa<IntegerType>(tensor.element) ||
      getWidth(tensor.element) != getWidth(wanted))
    return false;
  // NumPy has no bf16 or fp8.
  if (wanted.isBF16() || (isa<FloatType>(wanted) && getWidth(wanted) == 8))
    return tensor.element.isUnsignedInteger();
  return wanted.isSignlessInteger() && !tensor.isVoid;
}

/// An integer in `type`, if it fits.
static std::optional<APInt> fitInteger(const APInt &number, Type type) {
  unsigned width = getWidth(type);
  bool fitsUnsigned = !number.isNegative() && number.isIntN(width);
  bool fitsSigned = width > 1 && number.isSignedIntN(width);
  if (type.isUnsignedInteger() || width == 1 ? fitsUnsigned : fitsSigned)
    return number.sextOrTrunc(width);
  return std::nullopt;
}

static std::optional<APInt> castBits(const APInt &bits, Type from, Type to) {
  constexpr auto kNearest = APFloat::rmNearestTiesToEven;
  auto toFloat = dyn_cast<FloatType>(to);
  bool flag = false;
  if (auto fromFloat = dyn_cast<FloatType>(from)) {
    APFloat number(fromFloat.getFloatSemantics(), bits);
    if (toFloat) {
      number.convert(toFloat.getFloatSemantics(), kNearest, &flag);
      return number.bitcastToAPInt();
    }
    llvm::APSInt integer(72, /*isUnsigned=*/false);
    if (number.convertToInteger(integer, kNearest, &flag) != APFloat::opOK)
      return std::nullopt;
    return fitInteger(integer, to);
  }
  APInt integer = from.isSignedInteger() ? bits.sext(72) : bits.zext(72);
  if (!toFloat)
    return fitInteger(integer, to);
  APFloat number(0.0);
  if (toFloat.getWidth() > 8)
    number = APFloat(toFloat.getFloatSemantics());
  number.convertFromAPInt(integer, /*IsSigned=*/true, kNearest);
  number.convert(toFloat.getFloatSemantics(), kNearest, &flag);
  return number.bitcastToAPInt();
}

/// A file's signed integers are named as MLIR's plain ones.
static std::string nameFileType(const HostTensor &tensor) {
  if (tensor.isVoid)
    return formatv("void data of {0} bits", getWidth(tensor.element));
  std::string name = formatv("{0}", tensor.element);
  return tensor.element.isSignedInteger() ? name.substr(1) : name;
}

Expected<HostTensor> pluck::convertTo(HostTensor tensor, Type element,
                                      bool allowsCast) {
  if (hasSameBits(tensor, element)) {
    tensor.element = element;
    for (size_t i = 0; element.isInteger(1) && i < tensor.getElementCount();
         ++i)
      tensor.setBits(i, tensor.getBits(i));
    return tensor;
  }
  if (!allowsCast || tensor.isVoid)
    return createStringError(formatv(
        "holds {0}, but the argument needs {1}{2}", nameFileType(tensor),
        element, tensor.isVoid ? "" : "; --cast converts it"));
  Expected<HostTensor> result = HostTensor::allocate(element, tensor.shape);
  for (size_t i = 0; result && i < tensor.getElementCount(); ++i) {
    std::optional<APInt> bits =
        castBits(tensor.getBits(i), tensor.element, element);
    if (!bits)
      return createStringError(
          formatv("element {0} has no exact value in {1}", i, element));
    result->setBits(i, *bits);
  }
  if (result)
    result->wholeShape = tensor.wholeShape;
  return result;
}

Expected<HostTensor> pluck::parseScalar(StringRef text, Type type) {
  std::optional<APInt> bits;
  if (auto real = dyn_cast<FloatType>(type)) {
    APFloat number(real.getFloatSemantics());
    if (!llvm::errorToBool(
            number.convertFromString(text, APFloat::rmNearestTiesToEven)
                .takeError()))
      bits = number.bitcastToAPInt();
  } else if (int64_t number = text == "true"; text == "true" ||
                                              text == "false" ||
                                              !text.getAsInteger(10, number)) {
    bits = fitInteger(APInt(64, number), type);
  }
  if (!bits)
    return createStringError(formatv("is not a number of type {0}", type));
  Expected<HostTensor> scalar = HostTensor::allocate(type, {});
  if (scalar)
    scalar->setBits(0, *bits);
  return scalar;
}
