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
// TileStream.cpp has the thread mapping and the two stages in shared memory. A
// gradient that is short of registers also parks part of its own rows there.
//
//===----------------------------------------------------------------------===//

#include "Builder/Rules/AttentionScores.h"
#include "Kernels/Attention/TileStream.h"
#include "Kernels/Primitives/OnlineSoftmax.h"

#include <numbers>

namespace mlir::pluck::kernels {

static void emitForward(Kernel &k, const Sweep &sweep, const TileConfig &config,
                        TileStream &stream) {
  FactorTile queries = stream.loadOwn(0);
  // Without a cap, the softmax's own factor scales the scores.
  std::optional<double> cap = sweep.op.softcap;
  Float scale = getScale(k, sweep);
  OnlineSoftmax empty(cap ? k.real(scale.type(), std::numbers::log2e)
                          : getScale(k, sweep, std::numbers::log2e),
                      config.columns[1] / kTileRowLanes);
  std::array softmax = {empty, empty};
  stream.run([&](const Stage &stage) {
    SumTile scores = multiplyAddTransposed(k, queries, stage.others[0],
                                           makeZeroTile(k, kTileSlots));
    if (cap)
      for (Float &score : llvm::concat<Float>(scores[0], scores[1]))
        score = CappedScore(score * scale, cap).score;
    stream.mask(stage, k.u32(0), scores, k.real(k.getF32Type(), -INFINITY));
    for (int half : {0, 1})
      scores[half] = softmax[half].addSpreadScores(scores[half], kTileRowLanes);
    addProduct(k, {&softmax[0].getSums(), &softmax[1].getSums()}, scores,
               stage.others[1]);
  });

  SumTile out;
  for (int half : {0, 1}) {
    softmax[half].joinLanes(kTileRowLanes);
    out[half] =
        softmax[half].getResult(loadSink(k, sweep.op, stream.getOwnRow(half)));
    if (Value lse = sweep.results[1])
      k.when(stream.hasOwnRow(half) & (getTileColumn(k, 0) == 0), [&] {
        k.output(lse).store(stream.getOwnRow(half),
                            bitsOf(softmax[half].getLogSum()));
      });
  }
  stream.storeOwn(sweep.results[0], 1, out);
}

namespace {
class TileGradient {
public:
  TileGradient(Kernel &k, const Sweep &sweep, const TileConfig &config,
               TileStream &stream)
      : k(k), sweep(sweep), stream(stream),
        own({stream.loadOwn(0), stream.loadOwn(1)}),
        scale(getScale(k, sweep, std::numbers::log2e)),
        stepSlots(sweep.isTransposed &&
                          config.columns[0] + config.columns[1] > 128
                      ? 16
                      : 32) {
    for (int half : {0, 1}) {
      for (int array : {0, 1})
        if (sweep.results[array])
          sums[array][half].resize(config.columns[array] / kTileRowLanes,
                                   scale.like(0));
      if (!sweep.isTransposed)
        ownStatistics[half] = unpack(
            (k.input(sweep.statistics).asUnits(8) + stream.getOwnRow(half))
                .loadIf(stream.hasOwnRow(half)),
            32);
    }
    Buffer parking =
        (k.dynamicShared() + config.getParkingOffset()).asUnits(16) +
        k.thread();
    for (int i = 0; i < config.parkedUnits; ++i) {
      parked.push_back(parking + i * config.getThreads());
      parked.back().store(
          pack(ArrayRef(own[1][i % 2]).slice(size_t(i / 2) * 4, 4)));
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

  Kernel &k;
  const Sweep &sweep;
  TileStream &stream;
  std::array<FactorTile, 2> own;
  /// The first words of each half of `own[1]`, in turn.
  SmallVector<Buffer> parked;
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
  SumTile weights = multiplyAddTransposed(k, own[0], getOthers(0),
                                          makeZeroTile(k, stepSlots));
  for (auto [i, unit] : llvm::enumerate(parked))
    llvm::copy(unpack(unit.loadVolatile(), 32), &own[1][i % 2][i / 2 * 4]);
  SumTile dScores = multiplyAddTransposed(k, own[1], getOthers(1),
                                          makeZeroTile(k, stepSlots));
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
  stream.mask(stage, firstSlot, weights, scale.like(0));
  for (int half : {0, 1})
    for (auto [dScore, weight, delta, slope] : llvm::zip(
             dScores[half], weights[half], statistics[1][half], slopes[half]))
      dScore = weight * (dScore - delta) * slope;
  addProduct(k, getSums(0), dScores, getOthers(0));
  if (sweep.isTransposed)
    addProduct(k, getSums(1), weights, getOthers(1));
}

void TileGradient::emit() {
  stream.run([&](const Stage &stage) {
    // Unrolled, the steps would overlap and spill.
    k.loop<UInt>(0, k.u32(kTileSlots), stepSlots,
                 [&](const UInt &slot) { step(stage, slot); });
  });
  Float factor = getScale(k, sweep);
  for (Registers<Float> &row : sums[0])
    for (Var<Float> &sum : row)
      sum *= factor;
  for (int array : {0, 1})
    if (sweep.results[array])
      stream.storeOwn(sweep.results[array], array, readTile(getSums(array)));
}

void launchTiles(Host &host, const Sweep &sweep, const TileConfig &config,
                 const TilePlan *plan) {
  Launch shape = {config.getBlocks(sweep), config.getThreads()};
  shape.sharedBytes = config.getSharedBytes();
  // With dynamic sizes, ptxas would spill in order to fit one more block.
  if (!shape.blocks.known())
    shape.residentThreads = config.getThreads();
  host.launch(sweep.isGradient() ? "attention_grad_tiles" : "attention_tiles",
              shape, [&](Kernel &k) {
                checkMasks(k, sweep, shape.blocks * config.getThreads());
                TileStream stream(k, sweep, config, plan);
                stream.whenMine([&] {
                  if (sweep.isGradient())
                    TileGradient(k, sweep, config, stream).emit();
                  else
                    emitForward(k, sweep, config, stream);
                });
              });
}

} // namespace mlir::pluck::kernels
