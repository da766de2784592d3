//===- Tiles.cpp - Attention on tensor cores ------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// FlashAttention's loops, over the tiles of a `TileStream`. The arithmetic is
// that of the general kernel, with a matrix product for each dot product and
// for each sum of rows. Scores never leave the registers.
//
// TileList.cpp has the thread mapping, and TileStream.cpp the stages in shared
// memory. A kernel that is short of registers also parks part of its own rows
// there.
//
//===----------------------------------------------------------------------===//

#include "Builder/Rules/AttentionScores.h"
#include "Kernels/Attention/TileSoftmax.h"
#include "Kernels/Attention/TileStream.h"

#include <numbers>

namespace mlir::pluck::kernels {

/// The last own array, of which part may be parked.
static HeldTile holdLast(const TileList &list, const TileConfig &config) {
  return {list.k, list.loadOwn(list.sweep.isGradient()), config.parkedUnits,
          list.k.dynamicShared() + config.getParkingOffset()};
}

static void emitForward(const TileList &list, const TileConfig &config) {
  HeldTile queries = holdLast(list, config);
  TileSoftmax softmax(list, config.columns[1]);
  TileStream(list, config).run([&](const Stage &stage) {
    auto [first, count] = stage.slots;
    SumTile scores =
        queries.multiplyTransposed(stage.others[0].dropRows(first), count);
    softmax.prepare(scores, stage.mask, first);
    addProduct(list.k, softmax.getSums(), softmax.weigh(scores),
               stage.others[1].dropRows(first));
  });
  softmax.finish();
}

namespace {
class TileGradient {
public:
  TileGradient(const TileList &list, const TileConfig &config)
      : k(list.k), sweep(list.sweep), list(list), config(config),
        firstOwn(list.loadOwn(0)),
        scale(getScale(k, sweep, std::numbers::log2e)),
        stepSlots(config.isWide() ||
                          (sweep.isTransposed &&
                           config.columns[0] + config.columns[1] > 128)
                      ? 16
                      : 32) {
    if (sweep.results[0])
      secondOwn.emplace(holdLast(list, config));
    for (int half : {0, 1}) {
      for (int array : {0, 1})
        if (sweep.results[array])
          sums[array][half].resize(config.columns[array] / kTileRowLanes,
                                   scale.like(0));
      if (!sweep.isTransposed)
        ownStatistics[half] =
            unpack((k.input(sweep.statistics).asUnits(8) + list.getOwnRow(half))
                       .loadIf(list.hasOwnRow(half)),
                   32);
    }
  }
  void emit();

private:
  CarriedTile getSums(int array) {
    return {sums[array].data(), &sums[array][1]};
  }
  std::array<SumTile, 2> getStatistics(const Stage &stage,
                                       const UInt &firstSlot);
  void step(const Stage &stage, const UInt &firstSlot);
  void finish(const TileList &own);

  Kernel &k;
  const Sweep &sweep;
  const TileList &list;
  const TileConfig &config;
  FactorTile firstOwn;
  /// Null if there is only dv to find.
  std::optional<HeldTile> secondOwn;
  Float scale;
  /// The slots that are multiplied at once: as many as the registers hold.
  int stepSlots;
  TilePart<UInt> ownStatistics;
  std::array<std::array<Registers<Float>, 2>, 2> sums;
};
} // namespace

/// Each of the two statistics, of the query of each of this lane's scores.
std::array<SumTile, 2> TileGradient::getStatistics(const Stage &stage,
                                                   const UInt &firstSlot) {
  std::array<SumTile, 2> statistics;
  for (int slot = 0; slot < stepSlots; slot += 8) {
    SmallVector<UInt> ofPair;
    if (sweep.isTransposed)
      ofPair =
          unpack((stage.statistics + (firstSlot + getTileColumn(k, 0)) + slot)
                     .asUnits(16)
                     .load(),
                 32);
    for (int half : {0, 1})
      for (int i : {0, 1, 2, 3})
        statistics[i % 2][half].push_back(floatFromBits(
            sweep.isTransposed ? ofPair[i] : ownStatistics[half][i % 2],
            scale.type()));
  }
  return statistics;
}

void TileGradient::step(const Stage &stage, const UInt &firstSlot) {
  auto getOthers = [&](int array) {
    return stage.others[array].dropRows(firstSlot);
  };
  SumTile weights = multiplyAddTransposed(k, firstOwn, getOthers(0),
                                          makeZeroTile(k, stepSlots));
  SumTile dScores;
  if (secondOwn)
    dScores = secondOwn->multiplyTransposed(getOthers(1), stepSlots);
  std::array<SumTile, 2> statistics = getStatistics(stage, firstSlot);
  std::optional<double> cap = sweep.op.softcap;
  Float log2e = k.real(scale.type(), std::numbers::log2e);
  SumTile slopes;
  for (int half : {0, 1})
    for (auto [weight, lse] : llvm::zip(weights[half], statistics[0][half])) {
      CappedScore capped(weight * getScale(k, sweep), cap);
      Float shift = lse * k.real(lse.type(), -std::numbers::log2e);
      weight = exp2Flushed(cap ? fma(capped.score, log2e, shift)
                               : fma(weight, scale, shift));
      slopes[half].push_back(capped.slope);
    }
  list.mask(stage.mask, firstSlot, weights, scale.like(0));
  for (int half : {0, 1})
    for (auto [dScore, weight, delta, slope] : llvm::zip(
             dScores[half], weights[half], statistics[1][half], slopes[half]))
      dScore = weight * (dScore - delta) * slope;
  if (sweep.results[0])
    addProduct(k, getSums(0), dScores, getOthers(0));
  if (sweep.results[1])
    addProduct(k, getSums(1), weights, getOthers(1));
}

void TileGradient::emit() {
  TileStream(list, config).run([&](const Stage &stage) {
    // Unrolled, the steps would overlap and spill.
    k.loop<UInt>(0, k.u32(stage.slots.count), stepSlots, [&](const UInt &slot) {
      step(stage, stage.slots.first + slot);
    });
  });
  list.atEnd([&](const TileList &own) { finish(own); });
}

void TileGradient::finish(const TileList &own) {
  std::array rows = {&sums[0][0], &sums[0][1], &sums[1][0], &sums[1][1]};
  Pred isWhole = own.join(
      llvm::map_to_vector<4>(rows,
                             [](Registers<Float> *row) {
                               return llvm::to_vector_of<Float>(*row);
                             }),
      [&](size_t i) { llvm::fill(*rows[i], scale.like(0)); },
      [&](size_t i, ArrayRef<Float> other) {
        for (auto [sum, term] : llvm::zip_equal(*rows[i], other))
          sum += term;
      });
  k.when(isWhole, [&] {
    SumTile scaled = readTile(getSums(0));
    for (Float &sum : llvm::concat<Float>(scaled[0], scaled[1]))
      sum *= getScale(k, sweep);
    for (int array : {0, 1})
      if (sweep.results[array])
        own.storeOwn(sweep.results[array], array,
                     array == 0 ? scaled : readTile(getSums(1)));
  });
}

void launchTiles(const Cuts &cuts, const Sweep &sweep,
                 std::array<int64_t, 2> widths) {
  TileConfig config(cuts.host, sweep, widths);
  if (sweep.isTransposed && config.isWide() && sweep.results[0] &&
      sweep.results[1]) {
    for (int left : {1, 0}) {
      Sweep half = sweep;
      half.results[left] = nullptr;
      launchTiles(cuts, half, widths);
    }
    return;
  }
  Launch shape = {config.getBlocks(cuts), config.getThreads()};
  shape.sharedBytes = config.getSharedBytes();
  // With dynamic sizes, ptxas would spill in order to fit one more block.
  if (!shape.blocks.known())
    shape.residentThreads = config.getThreads();
  cuts.host.launch(sweep.isGradient() ? "attention_grad_tiles"
                                      : "attention_tiles",
                   shape, [&](Kernel &k) {
                     checkMasks(k, sweep, shape.blocks * config.getThreads());
                     TileList list(k, sweep, cuts, config);
                     list.whenMine([&] {
                       if (sweep.isGradient())
                         TileGradient(list, config).emit();
                       else
                         emitForward(list, config);
                     });
                   });
}

} // namespace mlir::pluck::kernels
