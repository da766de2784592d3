//===- Gate.cpp - Chooses each token's experts ----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A warp copies the logits of one or more tokens to shared memory, and each
// token gets a group of 1 to 32 lanes. A lane takes *pieces* of 8 neighbouring
// experts, and no piece spans two groups of experts. What the experts are
// ranked by is their *merit*: the logit, or the score plus the bias.
//
// If there are groups, each piece first leaves its best merits, from which the
// groups are ranked. Each lane then keeps the best experts of its pieces in a
// sorted list in registers, and the token's lanes merge their lists. A k above
// 16 takes several such rounds. Only the chosen experts' scores are computed
// again for the weights, and the whole warp writes the results together.
//
// A token's results do not depend on the other tokens, or on their number.
//
// Shared memory, for each warp: the parts that `GateLayout` lists.
//
//===----------------------------------------------------------------------===//

#include "Builder/Rules/GateScore.h"
#include "Kernels/Emitters.h"
#include "Kernels/MoE/GateLayout.h"
#include "Kernels/Primitives/BestList.h"
#include "Kernels/Primitives/OnlineSoftmax.h"
#include "Kernels/Primitives/Staging.h"
#include "Kernels/Primitives/Warp.h"
#include "Kernels/TopK/Ranks.h"
#include "mlir/IR/TypeUtilities.h"

#include <cfloat>
#include <numbers>

namespace mlir::pluck::kernels {

static constexpr int kMeritsInUnit = kSharedUnit / sizeof(float);
/// A piece's number is divided by multiplying it and shifting by so many bits.
/// That is exact while the number times the divisor is below 2^20.
static constexpr int kReciprocalBits = 20;

namespace {
class GateKernel {
public:
  GateKernel(Kernel &k, DispatchOp dispatch, const GateLayout &layout);

  void emit();

private:
  struct Piece {
    /// Its number in the token, and that of its first expert.
    UInt number, first;
    /// The experts from its first to the end of its group.
    UInt left;
  };

  /// e to the power of `x` times `factor`.
  Float exp(const Float &x, double factor = 1) const {
    return exp2Flushed(x * k.real(x.type(), std::numbers::log2e * factor));
  }
  UInt getOwnTurn(int i) const { return getTurn(k.lane(), i); }
  /// A piece's `values`, in the order of lane `reader`, with `filler` for those
  /// past its group's end.
  template <typename T>
  SmallVector<T> mask(const Piece &piece, ArrayRef<T> values,
                      const UInt &reader, const T &filler) const {
    Registers<T> masked(values.begin(), values.end());
    k.when(k.boolean((groupSize % kPiece).known() != 0) & (piece.left < kPiece),
           [&] {
             for (int i = 0; i < kPiece; ++i)
               masked[i] =
                   select(getTurn(reader, i) < piece.left, masked[i], filler);
           });
    return {masked.begin(), masked.end()};
  }
  /// A piece's merits, in the order of the lane that computed them.
  Buffer getMerits(const Piece &piece) const {
    return (merits + piece.number * kPiece).asUnits(kSharedUnit);
  }
  Float readLogit(const Buffer &at) {
    return floatFromBits(at.load(), getElementTypeOrSelf(op.getLogits()));
  }
  /// The token's share of a part that has `count` elements for each token.
  Buffer getPart(const Int &at, Type element, const UInt &count) {
    return (memory + k.arg32(at)).as(getStorageType(element)) + token * count;
  }
  /// Deals `[0, count)` out to the token's lanes.
  void share(const UInt &count, function_ref<void(UInt)> body) {
    k.loop<UInt>(member, select(isReal, count, 0), lanes, body);
  }
  /// A loop of this lane alone. A short one is unrolled, so its loads overlap.
  void forEachOf(int64_t count, function_ref<void(UInt)> body) {
    if (count > kLongestList)
      return k.loop<UInt>(0, k.u32(count), 1, body);
    for (int i = 0; i < count; ++i)
      body(k.u32(i));
  }
  /// Takes the pieces of all groups, or only of those that are kept.
  void forEachPiece(bool onlyKept, function_ref<void(const Piece &)> body);
  /// The score, lifted.
  Float getScore(const Float &logit);
  Float getSqrtSoftplus(const Float &x);
  void load();
  void findSoftmax();
  void writeMerits();
  void keepGroups();
  void choose();
  Float findScores();

  Kernel &k;
  MoEGateOp::Adaptor op;
  ValueRange outputs;
  const GateLayout &layout;
  UInt experts, groupSize, piecesInGroup, lanes;
  /// The warp's tokens.
  Int firstToken;
  UInt tokens;
  /// This lane's token in the warp, and its number among the token's lanes.
  UInt token, member;
  Pred isReal;
  Buffer memory, logits, bias, merits, leaders, kept, chosen, scores;
  /// For a softmax: the largest logit, and one over the sum, lifted.
  Float peak, normalizer;
};
} // namespace

/// One of the chip's fast functions of an f32.
static Float approximate(StringRef function, const Float &x) {
  UInt bits = bitsOf(x);
  return floatFromBits(
      emitInstruction(function + ".approx.ftz.f32 $0, $1", bits.type(), bits),
      x.type());
}

GateKernel::GateKernel(Kernel &k, DispatchOp dispatch, const GateLayout &layout)
    : k(k), op(dispatch.getAs<MoEGateOp>()), outputs(dispatch.getOutputs()),
      layout(layout), experts(k.arg32(layout.experts)),
      groupSize(k.arg32(layout.experts / layout.groups)),
      piecesInGroup(k.arg32(layout.piecesInGroup)),
      lanes(k.arg32(layout.lanes)) {
  UInt perWarp = k.arg32(kWarpSize / layout.lanes);
  firstToken = Int(k.globalWarp()) * perWarp.to<Int>(64);
  tokens = clamp(k.arg(layout.tokens) - firstToken, 0, perWarp.to<Int>(64))
               .to<UInt>(32);
  token = k.lane() * perWarp / kWarpSize;
  member = k.lane() & (lanes - 1);
  isReal = token < tokens;
  memory = k.dynamicShared() + k.warp() * k.arg32(layout.warpBytes);
  UInt pieces = piecesInGroup * layout.groups;
  merits = getPart(layout.meritsAt, k.getF32Type(), pieces * kPiece);
  leaders =
      getPart(layout.leadersAt, layout.groupMeritType, pieces * layout.leaders);
  kept = getPart(layout.keptAt, k.getI16Type(), layout.keptGroups);
  chosen = getPart(layout.chosenAt, k.getI16Type(), layout.k);
  scores = getPart(layout.scoresAt, k.getF32Type(), layout.k);
}

void GateKernel::forEachPiece(bool onlyKept,
                              function_ref<void(const Piece &)> body) {
  share(piecesInGroup * (onlyKept ? layout.keptGroups : layout.groups),
        [&](const UInt &i) {
          UInt group = k.u32(0);
          if (layout.groups > 1)
            group = i * k.arg32(ceilDiv(Int(1 << kReciprocalBits),
                                        layout.piecesInGroup)) >>
                    kReciprocalBits;
          UInt inGroup = i - group * piecesInGroup;
          if (layout.groups > 1 && onlyKept)
            group = kept[group].to(32);
          body({group * piecesInGroup + inGroup,
                group * groupSize + inGroup * kPiece,
                groupSize - inGroup * kPiece});
        });
}

/// The softplus is `max(x, 0) + log(1 + e)`, where e is `exp(-|x|)`. That
/// logarithm is e times the series of `2 atanh(e / (2 + e)) / e`, so for a
/// negative x the root of e comes out of the square root.
Float GateKernel::getSqrtSoftplus(const Float &x) {
  Float fourthRoot = exp(min(x, 0 - x), 0.25);
  Float e = fourthRoot * fourthRoot * (fourthRoot * fourthRoot);
  Float inverse = approximate("rcp", e + 2), z = e * inverse;
  Float series = k.real(x.type(), 2.0 / 11);
  for (int odd = 9; odd > 0; odd -= 2)
    series = fma(series, z * z, k.real(x.type(), 2.0 / odd));
  Float lift = k.real(x.type(), kScoreLift);
  return approximate("sqrt",
                     select(x < 0, series * inverse, fma(series, z, x))) *
         select(x < 0, fourthRoot * lift * fourthRoot, lift);
}

Float GateKernel::getScore(const Float &logit) {
  Float x = logit.to(k.getF32Type());
  if (op.getScore() == Score::Softmax) {
    Float root = exp(x - peak, 0.5);
    return root * normalizer * root;
  }
  if (op.getScore() == Score::SqrtSoftplus)
    return getSqrtSoftplus(x);
  Float root = exp(x, -0.5);
  Float one = k.real(x.type(), 1 / kScoreLift);
  return approximate("rcp", fma(root * one, root, one));
}

void GateKernel::load() {
  Buffer rows = k.input(op.getLogits()) + firstToken * experts.to<Int>(64);
  logits = stage(k, rows, tokens * experts, memory) + token * experts;
  if (op.getBias())
    bias = stage(k, k.input(op.getBias()), experts,
                 memory + k.arg32(layout.biasAt));
  k.awaitCopies();
  k.syncWarp();
}

/// Combines neighbours first, so the order of `getTurn` changes no bit.
static Float
foldPairs(ArrayRef<Float> values,
          function_ref<Float(const Float &, const Float &)> combine) {
  if (values.size() == 1)
    return values.front();
  Float low = foldPairs(values.take_front(values.size() / 2), combine);
  return combine(low, foldPairs(values.drop_front(values.size() / 2), combine));
}

void GateKernel::findSoftmax() {
  Type f32 = k.getF32Type();
  auto larger = [](const Float &a, const Float &b) { return max(a, b); };
  Var<Float> largest = k.real(f32, -FLT_MAX), sum = largest.like(0);
  forEachPiece(/*onlyKept=*/false, [&](const Piece &piece) {
    SmallVector<Float> terms;
    for (int i = 0; i < kPiece; ++i)
      terms.push_back(readLogit(logits + getOwnTurn(i) + piece.first).to(f32));
    terms = mask<Float>(piece, terms, k.lane(), k.real(f32, -INFINITY));
    Float next = max(largest, foldPairs(terms, larger));
    for (Float &term : terms)
      term = exp(term - next);
    sum = fma(sum, exp(largest - next), foldPairs(terms, std::plus<Float>()));
    largest = next;
  });
  Float own = largest;
  forEachPartner(k, lanes, [&](const UInt &mask) {
    largest = max(largest, shuffleXor(largest, mask));
  });
  peak = largest;
  sum *= exp(own - peak);
  forEachPartner(k, lanes,
                 [&](const UInt &mask) { sum += shuffleXor(sum, mask); });
  normalizer = select(sum == 0, 0, k.real(f32, kScoreLift) / sum);
}

/// Adds a merit to the best one or two. A NaN becomes the best.
static void addLeader(Float &best, Float &second, const Float &merit) {
  second = max(second, min(best, merit));
  best = maximum(best, merit);
}

/// Writes the merits that are not just logits, and the leaders of each piece.
void GateKernel::writeMerits() {
  Type type = layout.groupMeritType;
  Float worst = k.real(type, -INFINITY);
  forEachPiece(/*onlyKept=*/false, [&](const Piece &piece) {
    Float best = worst, second = worst;
    SmallVector<UInt> computed;
    SmallVector<Float> all;
    for (int i = 0; i < kPiece; ++i) {
      Float merit = readLogit(logits + getOwnTurn(i) + piece.first).to(type);
      if (op.getBias()) {
        Float added = floatFromBits((bias + getOwnTurn(i))[piece.first],
                                    getElementTypeOrSelf(op.getBias()));
        merit =
            fma(getScore(merit), k.real(type, 1 / kScoreLift), added.to(type));
        computed.push_back(bitsOf(merit));
      }
      all.push_back(merit);
    }
    if (layout.groups > 1)
      for (const Float &merit : mask<Float>(piece, all, k.lane(), worst))
        addLeader(best, second, merit);
    for (size_t i = 0; i < computed.size(); i += kMeritsInUnit)
      getMerits(piece).store(i / kMeritsInUnit,
                             pack(ArrayRef(computed).slice(i, kMeritsInUnit)));
    for (int i = 0; layout.groups > 1 && i < layout.leaders; ++i)
      (leaders + i)
          .store(piece.number * layout.leaders, bitsOf(i ? second : best));
  });
  k.syncWarp();
}

/// Lists the kept groups, each in the place of the number that beat it.
void GateKernel::keepGroups() {
  Type type = layout.groupMeritType;
  UInt groups = k.u32(layout.groups), each = piecesInGroup * layout.leaders;
  RankCode code(type, /*smallest=*/false, /*tiesLast=*/false, groups);
  Buffer ranks = getPart(layout.groupRanksAt, code.getRankType(), groups);
  share(groups, [&](const UInt &group) {
    Var<Float> best = k.real(type, -INFINITY), second = best;
    k.shortLoop(each, layout.leaders, [&](const UInt &at) {
      for (int i = 0; i < layout.leaders; ++i)
        addLeader(best, second,
                  floatFromBits((leaders + group * each + at)[i], type));
    });
    ranks.store(group,
                code.getRank(bitsOf(op.getBias() ? best + second : Float(best)),
                             group));
  });
  k.syncWarp();
  share(groups, [&](const UInt &group) {
    UInt mine = ranks[group];
    Var<UInt> better = k.u32(0);
    forEachOf(layout.groups, [&](const UInt &other) {
      better += (ranks[other] > mine).to<UInt>(32);
    });
    k.when(better < layout.keptGroups,
           [&] { kept.store(UInt(better), group.to(16)); });
  });
  k.syncWarp();
}

void GateKernel::choose() {
  // Positions of 16 bits make the rank of an f16 or a bf16 one word.
  unsigned bits = std::min(layout.meritType.getIntOrFloatBitWidth(), 32U);
  RankCode code(layout.meritType, /*smallest=*/false, /*tiesLast=*/false,
                experts.to(bits));
  auto offerAll = [&](Offer offer) {
    forEachPiece(/*onlyKept=*/true, [&](const Piece &piece) {
      SmallVector<UInt> stored, ranks;
      UInt writer = k.lane(), firstTie = code.getTie(piece.first.to(bits));
      if (op.getBias()) {
        writer = writer - member + (piece.number & (lanes - 1));
        for (int unit = 0; unit < kPiece / kMeritsInUnit; ++unit)
          llvm::append_range(stored, unpack(getMerits(piece)[unit], 32));
      }
      for (int i = 0; i < kPiece; ++i) {
        UInt turn = getTurn(writer, i);
        UInt merit = op.getBias() ? stored[i] : (logits + turn)[piece.first];
        ranks.push_back(
            code.join(code.getKey(merit), firstTie - turn.to(firstTie.type())));
      }
      offer(mask<UInt>(piece, ranks, writer, ranks[0].like(0)));
    });
  };
  auto listSize = static_cast<int>(std::min<int64_t>(layout.k, kLongestList));
  BestSelection selection = {code.getRankType(), listSize, k.u32(layout.k),
                             lanes, isReal & (member == 0)};
  selection.run(k, offerAll, [&](const UInt &done, int i, const UInt &rank) {
    (chosen + done).store(i, code.getPosition(rank).to(16));
  });
  k.syncWarp();
}

/// Writes the chosen experts' scores, and gives what to divide them by.
Float GateKernel::findScores() {
  Type f32 = k.getF32Type();
  share(k.u32(layout.k), [&](const UInt &i) {
    if (op.getScore() == Score::Softmax && !layout.needsSum) {
      peak = max(readLogit(logits + chosen[0]).to(f32), k.real(f32, -FLT_MAX));
      normalizer = k.real(f32, kScoreLift);
    }
    scores.store(i, bitsOf(getScore(readLogit(logits + chosen[i]))));
  });
  k.syncWarp();
  if (!op.getRenormalize())
    return k.real(f32, kScoreLift);
  Var<Float> total = k.real(f32, 0);
  k.when(isReal, [&] {
    forEachOf(layout.k,
              [&](const UInt &i) { total += floatFromBits(scores[i], f32); });
  });
  return total;
}

void GateKernel::emit() {
  load();
  if (layout.needsSum)
    findSoftmax();
  if (op.getBias() || layout.groups > 1)
    writeMerits();
  if (layout.groups > 1)
    keepGroups();
  choose();
  Float total = findScores();

  Buffer weights = k.output(outputs[0]) + firstToken * layout.k;
  Buffer numbers = k.output(outputs[1]) + firstToken * layout.k;
  Buffer allChosen = (memory + k.arg32(layout.chosenAt)).as(k.getI16Type());
  Buffer allScores = (memory + k.arg32(layout.scoresAt)).as(k.getI32Type());
  k.loop<UInt>(0, tokens * layout.k, kWarpSize, [&](const UInt &first) {
    UInt i = first + k.lane();
    Float divisor = total;
    if (op.getRenormalize())
      divisor = floatFromBits(
          shuffle(bitsOf(total), i / layout.k * lanes % kWarpSize),
          total.type());
    k.when(i < tokens * layout.k, [&] {
      Float weight =
          divideScores(floatFromBits(allScores[i], total.type()), divisor);
      if (FloatAttr scale = op.getScaleAttr())
        weight *= k.real(weight.type(), scale.getValueAsDouble());
      weights.store(i, bitsOf(weight.to(getElementTypeOrSelf(outputs[0]))));
      numbers.store(i, allChosen[i].to(numbers.getElementType()));
    });
  });
}

template <>
void emit<MoEGateOp>(Host &host, DispatchOp dispatch) {
  GateLayout layout(host, dispatch.getAs<MoEGateOp>());
  if (layout.k == 0)
    return;
  launchWarps(host, "moe_gate",
              ceilDiv(layout.tokens, kWarpSize / layout.lanes),
              layout.warpBytes, host.getPolicies().moe.gateWarps,
              [&](Kernel &k) { GateKernel(k, dispatch, layout).emit(); });
}

} // namespace mlir::pluck::kernels
