//===- Rows.cpp - Attention over scattered CSR rows -----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A warp takes one row of one head, and splits into groups of lanes. A group
// takes an entry of the row: its lanes lie across the head, read the key and
// the value in units of up to 16 bytes, and sum the score by shuffles. Each
// group has several entries in flight and its own online softmax, and the
// groups merge at the end. Columns are read, checked and masked 32 at a time,
// one in each lane.
//
// No shared memory, and nothing of size nnz is written.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Collectives/OnlineSoftmax.h"
#include "Kernels/Emitters.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "pluck/Dialect/Pluck/IR/AttentionOps.h"

#include <numbers>

namespace mlir::pluck::kernels {

static constexpr int kThreads = 128;

namespace {
struct RowsConfig {
  /// For heads of up to `capacity` elements, read `unitElements` at a time.
  RowsConfig(int capacity, int unitElements, Type sumType)
      : unitElements(unitElements) {
    int perLane = std::max(unitElements, sumType.isF64() ? 4 : 8);
    lanes = std::min<int>(kWarpSize, static_cast<int>(llvm::PowerOf2Ceil(
                                         llvm::divideCeil(capacity, perLane))));
    units = static_cast<int>(llvm::divideCeil(capacity, lanes * unitElements));
    inFlight = std::min(lanes, units * unitElements <= perLane ? 2 : 1);
  }

  int unitElements;
  /// The lanes of a group.
  int lanes;
  /// The units of a head in each lane.
  int units;
  /// The entries that a group works on at once.
  int inFlight;
};

class RowsKernel {
public:
  RowsKernel(Host &host, Kernel &k, DispatchOp dispatch,
             const RowsConfig &config)
      : host(host), k(k), op(dispatch.getAs<SparseAttentionOp>()),
        outputs(dispatch.getOutputs()), config(config),
        element(getElementTypeOrSelf(op.getQ())),
        sumType(SparseAttentionOp::getSumType(element)),
        keys(size(op.getK(), 2)), keyWidth(size(op.getK(), 3)),
        valueWidth(size(op.getV(), 3)) {}

  void emit(const Int &row);

private:
  Int size(Value memref, int dimension) {
    return k.arg(host.dim(memref, dimension));
  }
  Int getPattern(const Int &head);
  std::pair<Int, Int> readRange(const Int &pattern);
  Pred keeps(Value mask, const Int &at);
  UInt readColumn(const Int &at, const Pred &exists);
  void forEachUnit(const Int &width,
                   function_ref<void(int, int, const Pred &)> body);
  Buffer getLaneStart(const Buffer &head);
  SmallVector<UInt> loadHead(const Buffer &head, const Int &width,
                             const Pred &wanted);
  SmallVector<Float> widen(ArrayRef<UInt> units);
  Float getScale();
  void attend(OnlineSoftmax &softmax, const UInt &columns, const UInt &first);
  void writeResults(const OnlineSoftmax &softmax, const Int &row);

  Host &host;
  Kernel &k;
  SparseAttentionOp::Adaptor op;
  ValueRange outputs;
  RowsConfig config;
  Type element, sumType;
  Int keys, keyWidth, valueWidth;

  Int batch, position;
  /// The keys and values of the row's key head, at this lane's first unit.
  Buffer keyHead, valueHead;
  /// This lane's part of the query, times the scale and log2(e).
  SmallVector<Float> query;
};
} // namespace

/// The pattern's number among those in `offsets` and `columns`.
Int RowsKernel::getPattern(const Int &head) {
  auto part = [&](int dimension, const Int &index) {
    return select(size(op.getOffsets(), dimension) == 1, 0, index);
  };
  return part(0, batch) * size(op.getOffsets(), 1) + part(1, head);
}

/// The row's entries, as positions in all of `columns`.
std::pair<Int, Int> RowsKernel::readRange(const Int &pattern) {
  Int entries = size(op.getColumns(), 2);
  Int at = pattern * size(op.getOffsets(), 2) + position;
  Int begin = k.input(op.getOffsets()).loadIndex(at);
  Int end = k.input(op.getOffsets()).loadIndex(at + 1);
  Pred badBegin = UInt(begin) > UInt(entries);
  k.reportFault(badBegin | (end < begin) | (end > entries),
                SparseAttentionOp::BadOffset, select(badBegin, at, at + 1),
                select(badBegin, begin, end));
  return {pattern * entries + clamp(begin, 0, entries),
          pattern * entries + clamp(end, 0, entries)};
}

Pred RowsKernel::keeps(Value mask, const Int &at) {
  UInt flag = k.input(mask)[at];
  if (auto type = dyn_cast<FloatType>(getElementTypeOrSelf(mask)))
    return isNonzeroFloat(flag, type);
  return flag != 0;
}

/// The key of an entry, or -1 if it is to be skipped.
UInt RowsKernel::readColumn(const Int &at, const Pred &exists) {
  Buffer columns = k.input(op.getColumns());
  Var<UInt> result = k.constant<UInt>(columns.getElementType(), -1);
  k.when(exists, [&] {
    Int column = columns.loadIndex(at);
    Var<Pred> kept = UInt(column) < UInt(keys);
    k.reportFault((column != -1) & !kept, SparseAttentionOp::BadColumn, at,
                  column);
    if (op.getCausal())
      kept &= column <= position + keys - size(op.getQ(), 2);
    if (Value mask = op.getKeyPaddingMask())
      k.when(kept, [&] { kept = keeps(mask, batch * keys + column); });
    if (Value mask = op.getAttnMask())
      k.when(kept, [&] { kept = keeps(mask, position * keys + column); });
    result = select(kept, column.to<UInt>(result.type()), result);
  });
  return result;
}

/// Calls `body` with each of this lane's units: its number, its distance from
/// the first one, and whether a head of `width` elements has it.
void RowsKernel::forEachUnit(const Int &width,
                             function_ref<void(int, int, const Pred &)> body) {
  UInt units = width.to<UInt>(32) / config.unitElements;
  for (int i = 0; i < config.units; ++i) {
    int first = i * config.lanes;
    body(i, first,
         (units >= first + config.lanes) |
             (k.lane() % config.lanes + first < units));
  }
}

Buffer RowsKernel::getLaneStart(const Buffer &head) {
  return head + k.lane() % config.lanes * config.unitElements;
}

SmallVector<UInt> RowsKernel::loadHead(const Buffer &head, const Int &width,
                                       const Pred &wanted) {
  Buffer units = head.asUnits(config.unitElements * head.getElementBytes());
  Registers<UInt> data(config.units,
                       k.constant<UInt>(units.getElementType(), 0));
  k.when(wanted, [&] {
    forEachUnit(width, [&](int i, int distance, const Pred &exists) {
      data[i] = (units + distance).loadIf(exists);
    });
  });
  return {data.begin(), data.end()};
}

SmallVector<Float> RowsKernel::widen(ArrayRef<UInt> units) {
  SmallVector<Float> numbers;
  for (const UInt &unit : units)
    for (const UInt &bits : unpack(unit, element.getIntOrFloatBitWidth()))
      numbers.push_back(floatFromBits(bits, element).to(sumType));
  return numbers;
}

Float RowsKernel::getScale() {
  if (FloatAttr scale = op.getScaleAttr())
    return k.real(sumType, scale.getValueAsDouble() * std::numbers::log2e);
  Value width = keyWidth.to(32).to<Float>(sumType).get();
  return k.real(sumType, std::numbers::log2e) /
         Float(k, k.createOrFold<math::SqrtOp>(width));
}

/// Takes in the next entries of each group: those that the lanes from `first`
/// on have in `columns`.
void RowsKernel::attend(OnlineSoftmax &softmax, const UInt &columns,
                        const UInt &first) {
  SmallVector<Pred> kept;
  SmallVector<SmallVector<UInt>> keyRows, valueRows;
  for (int i = 0; i < config.inFlight; ++i) {
    UInt column = shuffle(columns, first + k.lane() / config.lanes +
                                       i * (kWarpSize / config.lanes));
    kept.push_back(Int(column) >= 0);
    Int key = column.to<Int>(64);
    keyRows.push_back(
        loadHead(keyHead + key * keyWidth, keyWidth, kept.back()));
    valueRows.push_back(
        loadHead(valueHead + key * valueWidth, valueWidth, kept.back()));
  }
  SmallVector<Float> scores;
  for (auto [keyRow, isKept] : llvm::zip(keyRows, kept)) {
    Float dot = k.real(sumType, -0.0);
    for (auto [a, b] : llvm::zip_equal(query, widen(keyRow)))
      dot = fma(a, b, dot);
    dot = warpReduce(dot, 1, config.lanes, std::plus<Float>());
    scores.push_back(select(isKept, dot, k.real(sumType, -INFINITY)));
  }
  for (auto [weight, valueRow] :
       llvm::zip(softmax.addScores(scores), valueRows))
    softmax.addRow(weight, widen(valueRow));
}

void RowsKernel::writeResults(const OnlineSoftmax &softmax, const Int &row) {
  Buffer out = getLaneStart(k.output(outputs[0]) + row * valueWidth);
  SmallVector<UInt> result =
      llvm::map_to_vector(softmax.getResult(), [&](const Float &x) {
        return bitsOf(x.to(element));
      });
  forEachUnit(valueWidth, [&](int i, int distance, const Pred &exists) {
    k.when(exists & (k.lane() < config.lanes), [&] {
      out.asUnits(config.unitElements * out.getElementBytes())
          .store(distance,
                 pack(ArrayRef(result).slice(size_t(i) * config.unitElements,
                                             config.unitElements)));
    });
  });
  if (outputs.size() > 1)
    k.when(k.lane() == 0, [&] {
      k.output(outputs[1]).store(row, bitsOf(softmax.getLogSum()));
    });
}

void RowsKernel::emit(const Int &row) {
  UInt positions(size(op.getQ(), 2)), heads(size(op.getQ(), 1));
  UInt flatHead = UInt(row) / positions;
  position = Int(UInt(row) % positions);
  batch = Int(flatHead / heads);
  Int sharing = host.dim(op.getQ(), 1) / host.dim(op.getK(), 1);
  Int firstKey = Int(flatHead / UInt(k.arg(sharing))) * keys;
  keyHead = getLaneStart(k.input(op.getK()) + firstKey * keyWidth);
  valueHead = getLaneStart(k.input(op.getV()) + firstKey * valueWidth);

  query = widen(loadHead(getLaneStart(k.input(op.getQ()) + row * keyWidth),
                         keyWidth, k.boolean(true)));
  Float scale = getScale();
  for (Float &x : query)
    x *= scale;

  std::pair<Int, Int> range = readRange(getPattern(Int(flatHead % heads)));
  OnlineSoftmax softmax(k, sumType, config.units * config.unitElements);
  k.loop<Int>(range.first, range.second, kWarpSize, [&](const Int &first) {
    UInt count = min(range.second - first, kWarpSize).to<UInt>(32);
    UInt columns = readColumn(first + k.lane().to<Int>(64), k.lane() < count);
    k.loop<UInt>(0, count, kWarpSize / config.lanes * config.inFlight,
                 [&](const UInt &next) { attend(softmax, columns, next); });
  });
  softmax.mergeGroups(config.lanes);
  writeResults(softmax, row);
}

/// Launches the kernel of the first capacity that holds `width`.
static void launchRows(Host &host, DispatchOp dispatch, int unitElements,
                       const Int &width, ArrayRef<int> capacities) {
  auto launch = [&] {
    Value q = dispatch.getInputs().front();
    RowsConfig config(
        static_cast<int>(width.known().value_or(capacities.front())),
        unitElements, SparseAttentionOp::getSumType(getElementTypeOrSelf(q)));
    Int rows = host.product(q, 0, 3);
    host.launch(
        unitElements > 1 ? "attention_rows" : "attention_rows_unaligned",
        {ceilDiv(rows, kThreads / kWarpSize), kThreads}, [&](Kernel &k) {
          Int row(k.globalWarp());
          k.when(row < k.arg(rows),
                 [&] { RowsKernel(host, k, dispatch, config).emit(row); });
        });
  };
  if (width.known() || capacities.size() == 1)
    return launch();
  host.when(width <= capacities.front(), launch, [&] {
    launchRows(host, dispatch, unitElements, width, capacities.drop_front());
  });
}

void emitSparseAttention(Host &host, DispatchOp dispatch) {
  auto op = dispatch.getAs<SparseAttentionOp>();
  int unitElements =
      128 /
      static_cast<int>(getElementTypeOrSelf(op.getQ()).getIntOrFloatBitWidth());
  Int keyWidth = host.dim(op.getK(), 3);
  Int valueWidth = host.dim(op.getV(), 3);
  Pred aligned = ((keyWidth | valueWidth) & (unitElements - 1)) == 0;
  for (Value memref :
       {op.getQ(), op.getK(), op.getV(), dispatch.getOutputs()[0]})
    aligned &= host.isAligned(memref, 16);
  Int width = max(keyWidth, valueWidth);
  constexpr int kLargest = SparseAttentionOp::kMaxHeadSize;
  host.when(
      aligned,
      [&] {
        launchRows(host, dispatch, unitElements, width,
                   {32, 64, 128, 256, kLargest});
      },
      [&] { launchRows(host, dispatch, 1, width, {32, 256, kLargest}); });
}

} // namespace mlir::pluck::kernels
