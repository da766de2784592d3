//===- Ring.cpp - Tiles in shared memory, for wgmma -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each stage has one or two producer warps of its own, so a warp can wait for
// its copies while the others' are in flight. Slots that are a run of
// neighbouring keys arrive by tensor copies. Any others are gathered with
// `cp.async`, and an absent key becomes zeros. Two mbarriers say that a stage
// is full, and empty.
//
// A consumer starts the product of one tile's values and that of the next
// tile's keys together. Two consumers take turns at that, so that each one's
// softmax runs under the other's products. The producers give them their
// registers.
//
// Shared memory: the stages, wide queries, the kernel's own bytes, each stage's
// positions, and the mbarriers.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Attention/Ring.h"
#include "Dialect/Pluck/IR/Internal/Assert.h"
#include "Kernels/Primitives/Warp.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace mlir::pluck::kernels {

static constexpr int kProducerRegisters = 56;
/// The block's barriers. There is one of each kind for each consumer.
static constexpr int kTurnBarrier = 1, kQueriesBarrier = 3;

RingConfig::RingConfig(const Host &host, std::array<int, 2> widths,
                       int consumers, bool hasValues, int ownBytes)
    : columns({widths[0],
               static_cast<int>(llvm::alignTo(widths[1], kPanelColumns))}),
      consumers(consumers), hasValues(hasValues), ownBytes(ownBytes),
      stages(host.getPolicies().attention.ringStages),
      resident(consumers == 1 && !sharesQueries() ? 2 : 1) {
  // The driver takes 1 KiB of each block.
  while (resident * (getBytes() + 1024) > kWarpgroupSharedBytes + 1024)
    --stages;
  PLUCK_ASSERT(stages >= 2, "a ring needs room for two tiles");
}

Launch RingConfig::getLaunch(const Int &blocks) const {
  int threads = (consumers + 1) * kGroupThreads;
  Launch shape = {blocks, threads};
  shape.sharedBytes = getBytes();
  shape.residentThreads = resident * threads;
  return shape;
}

RingSource::RingSource(Host &host, const Sweep &sweep, const RingConfig &config,
                       bool hasRuns)
    : sweep(sweep), valuesAreKeys(host.boolean(!config.hasValues)) {
  if (hasRuns)
    for (Value array : sweep.other)
      maps.emplace_back(host, array, config.getWarpSlots());
  else if (config.hasValues)
    valuesAreKeys = (sweep.widths[1] <= sweep.widths[0]) &
                    host.haveSameRows(sweep.other[0], sweep.other[1]);
}

Ring::Ring(Kernel &k, const RingConfig &config, const RingSource &source)
    : k(k), config(config), source(source), sweep(source.sweep),
      shared(k.swizzledShared()),
      // The shuffle tells ptxas that all lanes agree.
      warpgroup(shuffle(k.thread() / kGroupThreads, 0)) {}

Pred Ring::loads(int array) const {
  return array == 0 ? k.boolean(true) : !k.flag(source.valuesAreKeys);
}

SwizzledMatrix Ring::getMatrix(const UInt &offset) const {
  return SwizzledMatrix::at(shared, sweep.op.getElementType(), 0)
      .after(offset, config.columns[0]);
}

Ring::Stage Ring::getStage(const Int &tile, const UInt &number) const {
  SwizzledMatrix keys = getMatrix(number * config.getStageBytes());
  UInt valuesAt =
      select(loads(1), k.u32(SwizzledMatrix::getBytes(config.columns[0])), 0);
  return {tile,
          number,
          {keys, keys.after(valuesAt, config.columns[1])},
          (shared + config.getPositionsAt()).as(k.getI32Type()) +
              number * kTileSlots};
}

void Ring::await(const Buffer &mbarrier, const UInt &parity) const {
  constexpr int kPatience = 10'000'000;
  NVVM::MBarrierTryWaitParityOp::create(k, mbarrier.get(), parity.get(),
                                        k.u32(kPatience).get());
}

void Ring::arrive(const Buffer &mbarrier) const {
  k.when(k.lane() == 0, [&] {
    NVVM::MBarrierArriveOp::create(k, Type(), mbarrier.get(), Value(),
                                   NVVM::MemScopeKind::CTA);
  });
}

void Ring::release(const UInt &stage) const {
  arrive(getMBarrier(stage, /*isFull=*/false));
}

void Ring::copyRun(const Stage &stage, const UInt &firstSlot,
                   const Int &position, const HeadReader &reader) const {
  Division head =
      k.divide(UInt(reader.getKeyHead()), k.getHost().dim(sweep.op.k, 1));
  Buffer full = getMBarrier(stage.number, /*isFull=*/true);
  k.when(k.lane() == 0, [&] {
    NVVM::MBarrierArriveExpectTxOp::create(
        k, Type(), full.get(),
        k.u32(config.getStageBytes() / config.getStageWarps()).get(),
        NVVM::MemScopeKind::CTA, /*relaxed=*/false, Value());
    for (auto [map, matrix] : llvm::zip_equal(source.maps, stage.others))
      for (int column = 0; column < matrix.columns; column += kPanelColumns)
        map.startCopy(k,
                      matrix.bytes + firstSlot * SwizzledMatrix::kRowBytes +
                          SwizzledMatrix::getBytes(column),
                      {k.u32(column), UInt(position), head.remainder.to(32),
                       head.quotient.to(32)},
                      full);
  });
}

void Ring::gather(const Stage &stage, const UInt &firstSlot,
                  const HeadReader &reader) const {
  Int firstRow = reader.getFirstOtherRow(k.i64(0));
  k.loop<UInt>(firstSlot + k.lane() / kRowCopyLanes,
               firstSlot + config.getWarpSlots(), kWarpSize / kRowCopyLanes,
               [&](const UInt &slot) {
                 Int key(stage.positions[slot]);
                 for (int array : {0, 1})
                   k.when(loads(array), [&] {
                     Value from = sweep.other[array];
                     stage.others[array].startRowCopy(
                         k, slot, k.locateRow(k.input(from), from, firstRow),
                         UInt(max(key, 0)).to<Int>(64) *
                             k.arg(sweep.getOtherStride(k.getHost(), array)),
                         k.arg32(sweep.widths[array]), key >= 0);
                   });
               });
  k.awaitCopies();
  fenceForProducts(k);
  k.syncWarp();
  arrive(getMBarrier(stage.number, /*isFull=*/true));
}

void Ring::fill(const Int &tile, const UInt &parity, const HeadReader &reader,
                FindKeys findKeys) const {
  UInt warp = k.warp() % kGroupWarps, number = warp / config.getStageWarps();
  UInt firstSlot = warp % config.getStageWarps() * config.getWarpSlots();
  int count = config.getWarpSlots() / kWarpSize;
  UInt inRun = k.lane() * count;
  SmallVector<Int> keys = findKeys(tile, firstSlot + inRun, count);
  Int first(shuffle(UInt(keys.front()), 0));
  Pred isRun = k.boolean(!source.maps.empty()) & (first >= 0);
  for (const TensorMap &map : source.maps)
    isRun &= k.flag(map.exists());
  for (auto [i, key] : llvm::enumerate(keys))
    isRun &= key == first + Int(inRun) + i;
  Pred isScattered = isRun.known() == 0 ? k.boolean(true) : anyLane(!isRun);

  Stage stage = getStage(tile, number);
  await(getMBarrier(number, /*isFull=*/false), parity);

  (stage.positions + firstSlot + inRun)
      .asUnits(4 * count)
      .store(pack(llvm::to_vector_of<UInt>(keys)));
  k.syncWarp();
  k.when(
      isScattered, [&] { gather(stage, firstSlot, reader); },
      [&] { copyRun(stage, firstSlot, first, reader); });
}

void Ring::produce(const HeadReader &reader, FindKeys findKeys) const {
  Int first(k.warp() % kGroupWarps / config.getStageWarps());
  // A new mbarrier counts as having ended a phase of parity 1.
  Var<UInt> parity = k.u32(1);
  k.loop<Int>(select(first < config.stages, first, tiles), tiles, config.stages,
              [&](const Int &tile) {
                auto body = [&] { fill(tile, parity, reader, findKeys); };
                // A producer has no registers for the addresses of many panels.
                config.sharesQueries() ? k.withoutHoisting(body) : body();
                parity = parity ^ 1;
              });
}

void Ring::run(const Int &count, const HeadReader &reader, FindKeys findKeys,
               function_ref<void()> consume) {
  // The sums then start in one place. A tile past the end has no keys.
  tiles = max(count, 1);
  k.when(k.thread() < config.stages, [&] {
    for (bool isFull : {false, true})
      NVVM::MBarrierInitOp::create(k, getMBarrier(k.thread(), isFull).get(),
                                   k.u32(isFull
                                             ? config.getStageWarps()
                                             : config.consumers * kGroupWarps)
                                       .get(),
                                   Value());
    fenceForProducts(k);
  });
  k.barrier();

  // Each thread starts with an equal share of 64 Ki registers, in steps of 8.
  int groups = config.consumers + 1;
  int share = 512 / (groups * config.resident) / 8 * 8;
  auto setRegisters = [&](int wanted, NVVM::SetMaxRegisterAction action) {
    if (share < 256)
      NVVM::SetMaxRegisterOp::create(k, wanted, action);
  };
  k.when(
      warpgroup == config.consumers,
      [&] {
        setRegisters(kProducerRegisters, NVVM::SetMaxRegisterAction::decrease);
        produce(reader, findKeys);
      },
      [&] {
        setRegisters((groups * share - kProducerRegisters) / config.consumers /
                         8 * 8,
                     NVVM::SetMaxRegisterAction::increase);
        consume();
      });
}

static void meet(Kernel &k, const UInt &barrier, int threads) {
  NVVM::BarrierOp::create(k, Type(), barrier.get(), k.u32(threads).get(),
                          NVVM::BarrierReductionAttr(), Value());
}

void Ring::takeTurn() const {
  meet(k, kTurnBarrier + warpgroup, 2 * kGroupThreads);
}

void Ring::passTurn() const {
  NVVM::BarrierArriveOp::create(k, (kTurnBarrier + 1 - warpgroup).get(),
                                k.u32(2 * kGroupThreads).get());
}

SwizzledMatrix Ring::shareQueries(
    function_ref<std::pair<Int, Pred>(const UInt &)> locate) const {
  SwizzledMatrix queries =
      getMatrix(config.getQueriesAt() +
                warpgroup * SwizzledMatrix::getBytes(config.columns[0]));
  Value q = sweep.own[0];
  k.loop<UInt>(k.lane() / kRowCopyLanes, k.u32(kTileRows),
               kWarpSize / kRowCopyLanes, [&](const UInt &inWarp) {
                 auto [row, exists] = locate(inWarp);
                 queries.startRowCopy(
                     k, k.warp() % kGroupWarps * kTileRows + inWarp, k.input(q),
                     k.getRowStart(q, select(exists, row, 0)),
                     k.arg32(sweep.widths[0]), exists);
               });
  k.awaitCopies();
  fenceForProducts(k);
  meet(k, kQueriesBarrier + warpgroup, kGroupThreads);
  return queries;
}

void Ring::forEachTile(function_ref<void(const Stage &)> body) const {
  k.loop<Int>(0, tiles, 1, [&](const Int &tile) {
    UInt round = UInt(tile) / config.stages,
         number = UInt(tile) - round * config.stages;
    await(getMBarrier(number, /*isFull=*/true), round & 1);
    body(getStage(tile, number));
  });
}

void Ring::attend(const GroupFactor &queries, const CarriedTile &sums,
                  Weigh weigh) const {
  Pred takesTurns = k.boolean(config.consumers == 2 &&
                              k.getHost().getPolicies().attention.takeTurns);
  // With only two stages, the next load cannot wait for the next scores.
  bool releasesEarly = config.stages == 2;
  Var<UInt> previous = k.u32(0);
  k.when(takesTurns & (warpgroup == 1), [&] { takeTurn(); });
  forEachTile([&](const Stage &stage) {
    SumTile scores = startProductTransposed(k, queries, stage.others[0]);
    k.when(takesTurns, [&] { passTurn(); });
    SumTile weights = weigh(stage, [&] {
      awaitProducts(k, sums, &scores);
      if (!releasesEarly)
        k.when(stage.tile > 0, [&] { release(previous); });
      return scores;
    });
    FactorTile rounded = roundTile(weights, stage.others[1].element);
    k.when(takesTurns, [&] { takeTurn(); });
    startProduct(k, sums, rounded, stage.others[1]);
    previous = stage.number;
    if (releasesEarly) {
      awaitProducts(k, sums, nullptr);
      release(stage.number);
    }
  });
  k.when(takesTurns & (warpgroup == 0), [&] { passTurn(); });
  if (!releasesEarly)
    awaitProducts(k, sums, nullptr);
}

} // namespace mlir::pluck::kernels
