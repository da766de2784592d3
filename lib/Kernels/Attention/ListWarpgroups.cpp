//===- ListWarpgroups.cpp - Attention over lists, with wgmma --------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A block takes 64 heads of one part. It first lists the part's keys in the
// workspace, and the ring then gathers them 64 at a time.
//
// The sums of a latent head do not fit one warpgroup, so two share its columns.
// The *leader* finds a tile's weights, and hands them to the *follower* thread
// by thread, with the state of its softmax.
//
// Shared memory: the ring of Ring.cpp, the count of keys, and that handover.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/ListBlock.h"
#include "Kernels/Attention/Ring.h"

namespace mlir::pluck::kernels {

/// A thread's 16 words of weights, and a peak and a total for each of its rows.
static constexpr int kHandoverUnits = 5;

namespace {
class ListWarpgroups {
public:
  ListWarpgroups(Kernel &k, const ListPlan &plan, const RingConfig &config,
                 const RingSource &source)
      : k(k), plan(plan), config(config), ring(k, config, source),
        columns(config.columns[1] / config.consumers),
        block(k, plan, plan.host.i64(kGroupRows),
              k.warp() % kGroupWarps * kTileRows, ring.getConsumer(), columns),
        own((k.swizzledShared() + config.getOwnAt()).asUnits(kSharedUnit)) {}
  void emit();

private:
  GroupFactor loadQueries() const;
  SumTile weigh(const Ring::Stage &stage, const SumTile &scores);
  Buffer getHandover(int unit) const {
    return own + (k.thread() % kGroupThreads + (1 + unit * kGroupThreads));
  }
  void addValues(const Ring::Stage &stage, const FactorTile &weights);
  void lead();
  void follow();

  Kernel &k;
  const ListPlan &plan;
  const RingConfig &config;
  Ring ring;
  /// Those of the result that a consumer has.
  int columns;
  ListBlock block;
  Buffer own;
  UInt count;
};
} // namespace

GroupFactor ListWarpgroups::loadQueries() const {
  if (!config.sharesQueries())
    return block.loadQueries(k.u32(0), config.columns[0]);
  return ring.shareQueries([&](const UInt &row) {
    return std::pair(block.getRow(row), block.hasRow(row));
  });
}

SumTile ListWarpgroups::weigh(const Ring::Stage &stage, const SumTile &scores) {
  SumTile weights;
  for (int half : {0, 1})
    weights[half] =
        block.weigh(half, scores[half], count - UInt(stage.tile) * kTileSlots);
  return weights;
}

void ListWarpgroups::addValues(const Ring::Stage &stage,
                               const FactorTile &weights) {
  SwizzledMatrix values = stage.others[1].after(
      ring.getConsumer() * SwizzledMatrix::getBytes(columns), columns);
  startProduct(k, block.getSums(), weights, values);
  awaitProducts(k, block.getSums(), nullptr);
  ring.release(stage.number);
}

void ListWarpgroups::lead() {
  GroupFactor queries = loadQueries();
  ring.forEachTile([&](const Ring::Stage &stage) {
    SumTile scores = startProductTransposed(k, queries, stage.others[0]);
    awaitProducts(k, block.getSums(), &scores);
    FactorTile weights =
        roundTile(weigh(stage, scores), stage.others[1].element);
    SmallVector<UInt> words;
    for (int half : {0, 1}) {
      llvm::append_range(words, weights[half]);
      SmallVector<Float> state = block.getSoftmax(half).getState();
      words.append({bitsOf(state[0]), bitsOf(state[1])});
    }
    k.when(stage.tile > 0, [&] { ring.takeTurn(); });
    for (int unit = 0; unit < kHandoverUnits; ++unit)
      getHandover(unit).store(pack(ArrayRef(words).slice(size_t(unit) * 4, 4)));
    ring.passTurn();
    addValues(stage, weights);
  });
}

void ListWarpgroups::follow() {
  ring.forEachTile([&](const Ring::Stage &stage) {
    ring.takeTurn();
    SmallVector<UInt> words;
    for (int unit = 0; unit < kHandoverUnits; ++unit)
      llvm::append_range(words, unpack(getHandover(unit).load(), 32));
    k.when(count - UInt(stage.tile) * kTileSlots > kTileSlots,
           [&] { ring.passTurn(); });
    FactorTile weights;
    for (int half : {0, 1}) {
      ArrayRef<UInt> row =
          ArrayRef(words).slice(half * words.size() / 2, words.size() / 2);
      weights[half].assign(row.drop_back(2));
      block.getSoftmax(half).follow(
          llvm::map_to_vector(row.take_back(2), [&](const UInt &bits) {
            return floatFromBits(bits, k.getF32Type());
          }));
    }
    addValues(stage, weights);
  });
}

void ListWarpgroups::emit() {
  Buffer keys = k.output(plan.keys) + Int(k.block()) * k.arg(plan.partLength);
  count = block.listKeys(block.getRange(), keys, own.as(k.getI32Type()));
  auto findKeys = [&](const Int &tile, const UInt &first, int slots) {
    SmallVector<Int> found;
    for (int i = 0; i < slots; ++i) {
      UInt at = UInt(tile) * kTileSlots + first + i;
      found.push_back(
          select(at < count, Int((keys + at).loadIf(at < count)), -1));
    }
    return found;
  };
  ring.run(Int(ceilDiv(count, kTileSlots)), block.getReader(), findKeys, [&] {
    if (config.consumers == 2)
      k.when(ring.getConsumer() == 0, [&] { lead(); }, [&] { follow(); });
    else
      ring.attend(loadQueries(), block.getSums(),
                  [&](const Ring::Stage &stage, function_ref<SumTile()> await) {
                    return weigh(stage, await());
                  });
    block.findPlaceAgain();
    block.finish();
  });
}

void ListPlan::launchWarpgroups(std::array<int64_t, 2> widths) const {
  bool isLatent = *llvm::max_element(widths) > kWidestForOneWarpgroup;
  int consumers = isLatent ? 2 : 1;
  auto values = static_cast<int>(
      llvm::alignTo(widths[1], uint64_t{kPanelColumns} * consumers));
  auto keyColumns = static_cast<int>(llvm::alignTo<kTileRows>(widths[0]));
  RingConfig config(host, {std::max(keyColumns, isLatent ? values : 0), values},
                    consumers, /*hasValues=*/!isLatent,
                    kSharedUnit *
                        (1 + isLatent * kHandoverUnits * kGroupThreads));
  RingSource source(host, sweep, config, /*hasRuns=*/false);
  host.launch(
      "attention_list_warpgroups",
      config.getLaunch(countBlocks(host.i64(kGroupRows))),
      [&](Kernel &k) { ListWarpgroups(k, *this, config, source).emit(); });
}

} // namespace mlir::pluck::kernels
