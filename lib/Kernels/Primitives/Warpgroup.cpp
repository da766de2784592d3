//===- Warpgroup.cpp - Products of four warps, on sm_90a ------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A group of products is one piece of assembly, from its fence to its commit.
// Upstream's op takes no factor from registers, and its wait does not keep LLVM
// from reading the sums before it.
//
//===----------------------------------------------------------------------===//

#include "Kernels/Primitives/Warpgroup.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InterleavedRange.h"

namespace mlir::pluck::kernels {

SwizzledMatrix SwizzledMatrix::at(const Buffer &shared, Type element,
                                  int columns) {
  // In units of 16 bytes: the start, the distance of panels, and that of 8
  // rows. Then the swizzle of 128 bytes.
  constexpr int64_t kLayout = int64_t{kPanelBytes / 16} << 16 |
                              int64_t{8 * kRowBytes / 16} << 32 |
                              int64_t{1} << 62;
  return {shared, (shared.getAddress() / 16 & 0x3fff) + kLayout, element,
          columns};
}

void SwizzledMatrix::startRowCopy(Kernel &k, const UInt &row,
                                  const Buffer &source, const Int &offset,
                                  const UInt &width, const Pred &exists) const {
  UInt unit = (k.thread() ^ row) % kRowCopyLanes;
  kernels::startRowCopy(k, bytes + (row * kRowBytes + unit * 16), kPanelBytes,
                        static_cast<int>(llvm::alignTo(columns, kPanelColumns)),
                        source, offset, width, exists);
}

namespace {
/// Assembly whose results are sums. They are its first operands.
class Assembly {
public:
  /// `rows` are those of the sums, in pairs.
  Assembly(Kernel &k, ArrayRef<SmallVector<Float *>> rows, bool readsSums);

  /// Each gives its operand's spelling.
  std::string getSums() const { return list(0, sums.size()); }
  std::string add(const FactorTile &a, size_t step) {
    size_t first = sums.size() + operands.size();
    for (size_t i = 0; i < 4; ++i)
      add(a[i % 2][2 * step + i / 2]);
    return list(first, 4);
  }
  /// A descriptor, from so many bytes into the matrix on.
  std::string add(const SwizzledMatrix &matrix, int64_t offset) {
    return add(matrix.descriptor + offset / 16);
  }

  void emit(const Twine &text);
  /// `describe` gives the operands after the sums, for each 16 depths.
  void emitProducts(Type element, int steps,
                    function_ref<std::string(int)> describe);

private:
  static std::string list(size_t first, size_t count) {
    return "{$" +
           llvm::interleaved(llvm::seq(first, first + count), ", $").str() +
           "}";
  }
  std::string add(const UInt &operand) {
    constraints.emplace_back(operand.width() == 64 ? "l" : "r");
    operands.push_back(operand.get());
    return "$" + std::to_string(sums.size() + operands.size() - 1);
  }

  Kernel &k;
  SmallVector<Float *> sums;
  SmallVector<Value> operands;
  SmallVector<std::string> constraints;
};
} // namespace

Assembly::Assembly(Kernel &k, ArrayRef<SmallVector<Float *>> rows,
                   bool readsSums)
    : k(k) {
  for (size_t row = 0; row < rows.size(); row += 2)
    for (size_t i = 0; i < 2 * rows[row].size(); ++i)
      sums.push_back(rows[row + i / 2 % 2][i / 4 * 2 + i % 2]);
  // A later step reads its factors after the first has written the sums.
  constraints.assign(sums.size(), readsSums ? "=f" : "=&f");
  for (auto [i, sum] : llvm::enumerate(
           ArrayRef(sums).take_front(readsSums ? sums.size() : 0))) {
    constraints.push_back(std::to_string(i));
    operands.push_back(sum->get());
  }
}

void Assembly::emit(const Twine &text) {
  LLVM::InlineAsmOp::Properties properties;
  properties.setAsmString(k.getStringAttr(text));
  properties.setConstraints(
      k.getStringAttr(llvm::join(constraints, ",") + ",~{memory}"));
  properties.setHasSideEffects(k.getUnitAttr());
  Type type = LLVM::LLVMStructType::getLiteral(
      k.getContext(), SmallVector<Type>(sums.size(), k.getF32Type()));
  Value all = LLVM::InlineAsmOp::create(k, type, operands, properties).getRes();
  for (auto [i, sum] : llvm::enumerate(sums))
    *sum = Float(k, LLVM::ExtractValueOp::create(k, all, int64_t(i)));
}

void Assembly::emitProducts(Type element, int steps,
                            function_ref<std::string(int)> describe) {
  std::string text = "wgmma.fence.sync.aligned;\n";
  for (int step = 0; step < steps; ++step)
    text += llvm::formatv(
        "\twgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {2}, {3};\n",
        2 * sums.size(), element.isF16() ? "f16" : "bf16", getSums(),
        describe(step));
  emit(text + "\twgmma.commit_group.sync.aligned;");
}

template <typename Row>
static SmallVector<Float *> pointTo(Row &row) {
  return llvm::map_to_vector(row, [](Float &x) { return &x; });
}

SumTile startProductTransposed(Kernel &k, const GroupFactor &a,
                               const SwizzledMatrix &b) {
  SumTile sums = makeZeroTile(k, kGroupRows);
  Assembly code(k, {pointTo(sums[0]), pointTo(sums[1])}, /*readsSums=*/false);
  code.emitProducts(b.element, b.columns / kTileRows, [&](int step) {
    int column = step * kTileRows;
    int offset = column / kPanelColumns * SwizzledMatrix::kPanelBytes +
                 column % kPanelColumns * 2;
    const auto *shared = std::get_if<SwizzledMatrix>(&a);
    std::string first = shared ? code.add(*shared, offset)
                               : code.add(std::get<FactorTile>(a), step);
    return first + ", " + code.add(b, offset) + (step ? ", 1" : ", 0") +
           (shared ? ", 1, 1, 0, 0" : ", 1, 1, 0");
  });
  return sums;
}

void startProduct(Kernel &k, const CarriedTile &sums, const FactorTile &a,
                  const SwizzledMatrix &b) {
  Assembly code(k, {pointTo(*sums[0]), pointTo(*sums[1])}, /*readsSums=*/true);
  code.emitProducts(b.element, kGroupRows / kTileRows, [&](int step) {
    std::string first = code.add(a, step);
    return first + ", " +
           code.add(b, int64_t{step} * kTileRows * SwizzledMatrix::kRowBytes) +
           ", 1, 1, 1, 1";
  });
}

void awaitProducts(Kernel &k, const CarriedTile &sums, SumTile *scores) {
  SmallVector<SmallVector<Float *>, 4> rows = {pointTo(*sums[0]),
                                               pointTo(*sums[1])};
  if (scores)
    rows.append({pointTo((*scores)[0]), pointTo((*scores)[1])});
  Assembly(k, rows, /*readsSums=*/true)
      .emit("wgmma.wait_group.sync.aligned 0;");
}

void fenceForProducts(Kernel &k) {
  NVVM::FenceProxyOp::create(
      k, NVVM::ProxyKind::async_shared,
      k.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
}

} // namespace mlir::pluck::kernels
