//===- StableHLO.cpp - Raises what JAX exports ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/Raise/Raise.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::pluck;

static SmallVector<int64_t> getIntegers(Attribute attribute) {
  if (auto array = dyn_cast_if_present<DenseI64ArrayAttr>(attribute))
    return llvm::to_vector(array.asArrayRef());
  if (auto dense = dyn_cast_if_present<DenseIntElementsAttr>(attribute);
      dense && dense.getElementType().isInteger(64))
    return llvm::to_vector(dense.getValues<int64_t>());
  return {-1};
}

/// The number that fills `tensor`.
static std::optional<int64_t> getSplat(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (isOp(op, "stablehlo.broadcast_in_dim", 1))
    return getSplat(op->getOperand(0));
  auto splat = isOp(op, "stablehlo.constant", 0)
                   ? op->getAttrOfType<SplatElementsAttr>("value")
                   : nullptr;
  return splat ? getInteger(splat.getSplatValue<Attribute>()) : std::nullopt;
}

/// The tensor that `ids` only gives a last dimension of 1, or null.
static Value skipUnitDimension(Value ids) {
  Operation *op = ids.getDefiningOp();
  if (!isOp(op, "stablehlo.broadcast_in_dim", 1))
    return nullptr;
  auto type = cast<RankedTensorType>(ids.getType());
  bool onlyAppends =
      op->getOperand(0).getType() == type.clone(type.getShape().drop_back()) &&
      llvm::equal(getIntegers(op->getAttr("broadcast_dimensions")),
                  llvm::seq(type.getRank() - 1));
  return onlyAppends ? op->getOperand(0) : nullptr;
}

/// The x of `x < 0 ? x + rows : x`, which is how JAX lets ids count from the
/// end, or null.
static Value skipWrapping(Value ids, int64_t rows) {
  Operation *select = ids.getDefiningOp();
  if (!isOp(select, "stablehlo.select", 3) ||
      !getElementTypeOrSelf(ids).isSignlessInteger())
    return nullptr;
  Operation *compare = select->getOperand(0).getDefiningOp();
  Operation *add = select->getOperand(1).getDefiningOp();
  Value x = select->getOperand(2);
  if (!isOp(compare, "stablehlo.compare", 2) ||
      !isOp(add, "stablehlo.add", 2) || x.getType() != ids.getType())
    return nullptr;
  Attribute direction = compare->getAttr("comparison_direction");
  bool wraps =
      direction && spell(direction) == "#stablehlo<comparison_directionLT>" &&
      compare->getOperand(0) == x && getSplat(compare->getOperand(1)) == 0 &&
      add->getOperand(0) == x && getSplat(add->getOperand(1)) == rows;
  return wraps ? x : nullptr;
}

/// A gather of whole rows. It clamps its ids into the table.
static LogicalResult raiseGather(Operation *op, PatternRewriter &rewriter) {
  Attribute numbers = op->getAttr("dimension_numbers");
  if (!isOp(op, "stablehlo.gather", 2) || !numbers)
    return failure();
  Value table = op->getOperand(0), ids = op->getOperand(1);
  RankedTensorType result = asPlainTensor(op->getResultTypes()[0]),
                   idsType = asPlainTensor(ids.getType());
  if (!result || !idsType || result.getRank() == 0 ||
      idsType.getRank() < result.getRank() - 1)
    return failure();
  int64_t rank = result.getRank() - 1;
  ArrayRef<int64_t> past = idsType.getShape().drop_front(rank);
  std::string head =
      llvm::formatv("#stablehlo.gather<offset_dims=[{0}],collapsed_slice_dims=["
                    "0],start_index_map=[0]",
                    rank);
  bool takesRows =
      spell(numbers) ==
          head + ",index_vector_dim=" + std::to_string(rank) + ">" ||
      (rank == 0 && spell(numbers) == head + ">");
  if (!takesRows || !(past.empty() || past == ArrayRef<int64_t>(1)) ||
      !isLookup(table.getType(), idsType, idsType.getShape().take_front(rank),
                result))
    return failure();
  auto tableType = cast<RankedTensorType>(table.getType());
  if (getIntegers(op->getAttr("slice_sizes")) !=
      SmallVector<int64_t>{1, tableType.getDimSize(1)})
    return failure();

  if (Value plain = past.empty() ? nullptr : skipUnitDimension(ids))
    ids = plain;
  Value unwrapped = skipWrapping(ids, tableType.getDimSize(0));
  raiseTo(rewriter, op, [&](TensorBuilder &b) -> SmallVector<Value> {
    Int rows = b.dim(table, 0);
    Value clamped = b.map(
        unwrapped ? unwrapped : ids, b.getI64Type(), [&](ValueRange element) {
          Int id = widenId(b, element[0]);
          return clamp(unwrapped ? select(id < 0, id + rows, id) : id, 0,
                       rows - 1)
              .get();
        });
    return {castTo(
        b, EmbeddingLookupOp::create(b, table, prepareIds(b, clamped, rank)),
        result)};
  });
  return success();
}

/// Turns the bits of a score into a signed integer that sorts as XLA's total
/// order does, and back.
static UInt flipOrder(const UInt &bits, Type element) {
  int64_t width = bits.width();
  UInt sign = bits.builder().bits(APInt::getSignMask(width));
  return element.isUnsignedInteger()
             ? bits ^ sign
             : bits ^ (UInt(Int(bits) >> (width - 1)) & ~sign);
}

/// XLA puts -0 below +0 and orders NaNs by their bits, so floats are ranked as
/// integers.
static LogicalResult raiseTopK(Operation *op, PatternRewriter &rewriter,
                               Attribute clauses) {
  auto named = dyn_cast_if_present<DictionaryAttr>(clauses);
  std::optional<int64_t> k = named ? getInteger(named.get("k")) : std::nullopt;
  if (op->getNumOperands() != 1 || op->getNumResults() != 2 || !k)
    return failure();
  Value scores = op->getOperand(0);
  RankedTensorType type = asPlainTensor(scores.getType());
  if (!type || !isTopK(type, type.getRank() - 1, *k, op->getResultTypes()[0],
                       op->getResultTypes()[1]))
    return failure();
  Type element = type.getElementType();
  if (!hasRankedElements(type) &&
      !(element.isUnsignedInteger() && isCopyable(element)))
    return failure();
  raiseTo(rewriter, op, [&](TensorBuilder &b) -> SmallVector<Value> {
    bool needsKeys = !element.isSignlessInteger() && !element.isSignedInteger();
    if (needsKeys)
      scores = b.map(scores, b.getIntegerType(type.getElementTypeBitWidth()),
                     [&](ValueRange x) {
                       return flipOrder(b.toBits(x[0]), element).get();
                     });
    auto topK = TopKOp::create(
        b, scores, b.getIndexAttr(*k), getElementTypeOrSelf(op->getResult(1)),
        TopKClauses{.smallest = getInteger(named.get("largest")) == 0});
    Value values = topK.getValues();
    if (needsKeys)
      values = b.map(values, element, [&](ValueRange key) {
        return b.fromBits(flipOrder(UInt(b, key[0]), element), element);
      });
    return {castTo(b, values, op->getResultTypes()[0]),
            castTo(b, topK.getIndices(), op->getResultTypes()[1])};
  });
  return success();
}

static bool holdsText(Operation *op, StringRef name, StringRef text) {
  auto attribute = op->getAttrOfType<StringAttr>(name);
  return attribute && attribute.getValue() == text;
}

void pluck::populateStableHLORaising(RewritePatternSet &patterns) {
  addRaising(patterns, "stablehlo.gather", raiseGather);
  addRaising(patterns, "chlo.top_k",
             [](Operation *op, PatternRewriter &rewriter) {
               Attribute k = op->getAttr("k");
               return k ? raiseTopK(op, rewriter,
                                    rewriter.getDictionaryAttr({{"k", k}}))
                        : failure();
             });
  addRaising(patterns, "stablehlo.composite",
             [](Operation *op, PatternRewriter &rewriter) {
               return holdsText(op, "name", "chlo.top_k")
                          ? raiseTopK(op, rewriter,
                                      op->getAttr("composite_attributes"))
                          : failure();
             });
  addRaising(patterns, "stablehlo.custom_call",
             [](Operation *op, PatternRewriter &rewriter) {
               return holdsText(op, "call_target_name", "mhlo.topk")
                          ? raiseTopK(op, rewriter,
                                      op->getAttr("mhlo.attributes"))
                          : failure();
             });
}
