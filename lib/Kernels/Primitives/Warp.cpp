//===- Warp.cpp - What the lanes of a warp do together --------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each lane holds one value in registers, and wide values move 32 bits at a
// time. Integer maxima and sums use `redux.sync`. Other reductions are
// butterflies of shuffles, a scan shuffles up by doubling distances, and a sort
// is a bitonic network across the lanes.
//
// No shared memory.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Primitives/Warp.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace mlir::pluck::kernels {

/// Shuffles a value of any width, a word at a time.
static UInt shuffleWords(const UInt &value, const UInt &operand,
                         NVVM::ShflKind kind, const UInt &members = -1) {
  Builder &b = value.builder();
  if (value.width() < 32)
    return shuffleWords(value.to(32), operand, kind).to(value.type());
  SmallVector<UInt> words = unpack(value, 32);
  for (UInt &word : words)
    word = UInt(b, NVVM::ShflOp::create(
                       b, word.type(), members.materialize(b, b.getI32Type()),
                       word.get(), operand.materialize(b, b.getI32Type()),
                       b.u32(kind == NVVM::ShflKind::up ? 0 : 31).get(), kind,
                       UnitAttr()));
  // LLVM would spell this as two conversions, a shift and an or.
  if (words.size() == 2)
    return emitInstruction("mov.b64 $0, {$1, $2}", value.type(), words);
  return unpack(pack(words), value.width()).front();
}

UInt shuffle(const UInt &value, const UInt &source) {
  return shuffleWords(value, source, NVVM::ShflKind::idx);
}

Float shuffleAmong(const UInt &members, const Float &value,
                   const UInt &source) {
  return floatFromBits(
      shuffleWords(bitsOf(value), source, NVVM::ShflKind::idx, members),
      value.type());
}

UInt shuffleXor(const UInt &value, const UInt &mask) {
  return shuffleWords(value, mask, NVVM::ShflKind::bfly);
}

Float shuffleXor(const Float &value, const UInt &mask) {
  return floatFromBits(shuffleXor(bitsOf(value), mask), value.type());
}

UInt ballot(const Pred &condition) {
  Builder &b = condition.builder();
  return {b, NVVM::VoteSyncOp::create(b, b.getI32Type(), b.u32(-1).get(),
                                      condition.get(),
                                      NVVM::VoteSyncKind::ballot)};
}

Pred anyLane(const Pred &condition) {
  Builder &b = condition.builder();
  return {b,
          NVVM::VoteSyncOp::create(b, b.getI1Type(), b.u32(-1).get(),
                                   condition.get(), NVVM::VoteSyncKind::any)};
}

UInt findEqualLanes(const UInt &word) {
  Builder &b = word.builder();
  return {b, NVVM::MatchSyncOp::create(b, b.getI32Type(), b.u32(-1).get(),
                                       word.get(), NVVM::MatchSyncKind::any)};
}

UInt ballotRank(Kernel &k, const UInt &votes) {
  return countOnes(votes &
                   UInt(k, NVVM::LaneMaskLtOp::create(k, k.getI32Type())));
}

static UInt redux(const UInt &word, NVVM::ReduxKind kind) {
  Builder &b = word.builder();
  return {b, NVVM::ReduxOp::create(b, word.type(), word.get(), kind,
                                   b.u32(-1).get())};
}

UInt warpReduceMax(const UInt &value) {
  if (value.width() < 32)
    return warpReduceMax(value.to(32)).to(value.type());
  // From the top word down, among the lanes that still lead.
  SmallVector<UInt> words = unpack(value, 32);
  Pred leads = value.builder().boolean(true);
  for (UInt &word : llvm::reverse(words)) {
    UInt best = redux(select(leads, word, 0), NVVM::ReduxKind::UMAX);
    leads &= word == best;
    word = best;
  }
  return unpack(pack(words), value.width()).front();
}

UInt warpReduceSum(const UInt &value) {
  if (value.width() == 32)
    return redux(value, NVVM::ReduxKind::ADD);
  // In pieces that 32 lanes cannot carry out of a word.
  constexpr unsigned kPieceBits = 27;
  UInt sum = value.like(0);
  for (unsigned shift = 0; shift < value.width(); shift += kPieceBits)
    sum += warpReduceSum((value >> shift).to(32) & ((1 << kPieceBits) - 1))
               .to(value.type())
           << shift;
  return sum;
}

Float warpReduce(const Float &value, int from, int to,
                 function_ref<Float(const Float &, const Float &)> combine) {
  Float result = value;
  for (int mask = from; mask < to; mask *= 2)
    result = combine(result, shuffleXor(result, mask));
  return result;
}

void forEachPartner(Kernel &k, const UInt &width,
                    function_ref<void(const UInt &)> body) {
  Var<UInt> mask = k.u32(1);
  k.whileLoop([&] { return mask < width; },
              [&] {
                body(mask);
                mask = mask * 2;
              });
}

UInt warpInclusiveScan(Kernel &k, const UInt &value, Combine combine) {
  UInt result = value;
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    UInt below = shuffleWords(result, distance, NVVM::ShflKind::up);
    result = select(k.lane() >= distance, combine(below, result), result);
  }
  return result;
}

UInt warpInclusiveSum(Kernel &k, const UInt &value) {
  return warpInclusiveScan(k, value, std::plus<UInt>());
}

/// Of this lane and lane `^ mask`, the one without `bit` keeps the larger
/// value.
static UInt exchange(Kernel &k, const UInt &value, int mask, int bit) {
  UInt other = shuffleXor(value, mask);
  return select((value < other) ^ ((k.lane() & bit) != 0), other, value);
}

/// Sorts groups of `size` lanes whose values first rise and then fall.
static UInt sortBitonic(Kernel &k, UInt value, int size) {
  for (int stride = size / 2; stride > 0; stride /= 2)
    value = exchange(k, value, stride, stride);
  return value;
}

UInt warpBitonicSort(Kernel &k, const UInt &value, const UInt &width) {
  Var<UInt> result = value;
  for (int size = 2; size <= kWarpSize; size *= 2)
    k.when(k.u32(size) <= width, [&] {
      result =
          sortBitonic(k, exchange(k, result, size - 1, size / 2), size / 2);
    });
  return result;
}

UInt warpSortBitonicSequence(Kernel &k, const UInt &value) {
  return sortBitonic(k, value, kWarpSize);
}

UInt warpMergeLargest(Kernel &k, const UInt &a, const UInt &b) {
  return sortBitonic(k, max(a, shuffleXor(b, kWarpSize - 1)), kWarpSize);
}

} // namespace mlir::pluck::kernels
