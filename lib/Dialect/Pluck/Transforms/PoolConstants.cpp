//===- PoolConstants.cpp - Constants as bytes -----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Internal/DispatchOps.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "pluck/Dialect/Pluck/IR/Operator.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"
#include "llvm/ADT/CachedHashString.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/JSON.h"

#include <deque>

namespace mlir::pluck {
#define GEN_PASS_DEF_POOLCONSTANTSPASS
#include "pluck/Dialect/Pluck/Transforms/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;

/// Of a pool, and of each constant in it.
static constexpr size_t kPoolAlignment = 256, kConstantAlignment = 16;

namespace {
class Pool {
public:
  /// Gives the place of `bytes`, which must outlive the pool.
  size_t add(StringRef bytes, ShapedType type);
  /// The start of a safetensors file of the constants, padded so that they stay
  /// aligned.
  std::string getFileHeader() const;
  memref::GlobalOp createGlobal(ModuleOp module, StringRef name,
                                StringRef header) const;
  bool empty() const { return pieces.empty(); }

private:
  struct Piece {
    size_t offset;
    ShapedType type;
  };
  llvm::MapVector<llvm::CachedHashStringRef, Piece> pieces;
  size_t size = 0;
};
} // namespace

size_t Pool::add(StringRef bytes, ShapedType type) {
  auto [piece, isNew] =
      pieces.try_emplace(llvm::CachedHashStringRef(bytes),
                         Piece{llvm::alignTo(size, kConstantAlignment), type});
  if (isNew)
    size = piece->second.offset + bytes.size();
  return piece->second.offset;
}

/// A type that the format lacks is stored as unsigned integers.
static std::string getTypeName(Type type) {
  std::string width = std::to_string(type.getIntOrFloatBitWidth());
  return llvm::TypeSwitch<Type, std::string>(type)
      .Case<Float16Type, Float32Type, Float64Type>(
          [&](Type) { return "F" + width; })
      .Case([](BFloat16Type) { return "BF16"; })
      .Case([](Float8E4M3FNType) { return "F8_E4M3"; })
      .Case([](Float8E5M2Type) { return "F8_E5M2"; })
      .Case([&](IntegerType integer) -> std::string {
        return width == "1" ? "BOOL"
                            : (integer.isUnsigned() ? "U" : "I") + width;
      })
      .Default("U" + width);
}

std::string Pool::getFileHeader() const {
  llvm::json::Object entries;
  auto describe = [&](const Twine &name, std::string type,
                      ArrayRef<int64_t> shape, size_t begin, size_t end) {
    entries[name.str()] =
        llvm::json::Object{{"dtype", std::move(type)},
                           {"shape", llvm::json::Array(shape)},
                           {"data_offsets", llvm::json::Array{begin, end}}};
  };
  size_t end = 0;
  for (auto [i, entry] : llvm::enumerate(pieces)) {
    const auto &[bytes, piece] = entry;
    // The format allows no gaps.
    if (piece.offset > end)
      describe("padding" + Twine(i), "U8",
               static_cast<int64_t>(piece.offset - end), end, piece.offset);
    end = piece.offset + bytes.size();
    describe("constant" + Twine(i), getTypeName(piece.type.getElementType()),
             piece.type.getShape(), piece.offset, end);
  }
  std::string header(sizeof(uint64_t), '\0');
  llvm::raw_string_ostream(header) << llvm::json::Value(std::move(entries));
  header.resize(llvm::alignTo(header.size(), kPoolAlignment), ' ');
  llvm::support::endian::write64le(header.data(),
                                   header.size() - sizeof(uint64_t));
  return header;
}

memref::GlobalOp Pool::createGlobal(ModuleOp module, StringRef name,
                                    StringRef header) const {
  AsmResourceBlob blob = HeapAsmResourceBlob::allocate(
      std::max<size_t>(header.size() + size, 1), kPoolAlignment);
  MutableArrayRef<char> data = blob.getMutableData();
  llvm::fill(data, 0);
  llvm::copy(header, data.begin());
  for (const auto &[bytes, piece] : pieces)
    llvm::copy(bytes.val(), data.begin() + header.size() + piece.offset);
  auto builder = OpBuilder::atBlockBegin(module.getBody());
  auto count = static_cast<int64_t>(data.size());
  return memref::GlobalOp::create(
      builder, module.getLoc(), name, builder.getStringAttr("private"),
      MemRefType::get({count}, builder.getI8Type()),
      DenseResourceElementsAttr::get(
          RankedTensorType::get({count}, builder.getI8Type()), name,
          std::move(blob)),
      /*constant=*/true, builder.getI64IntegerAttr(kPoolAlignment));
}

/// The elements as memory holds them: every one, and a byte of 0 or 1 for an
/// i1.
static StringRef getBytes(ElementsAttr data, std::deque<std::string> &storage) {
  auto dense = dyn_cast<DenseElementsAttr>(data);
  ArrayRef<char> raw = dense ? dense.getRawData()
                             : cast<DenseResourceElementsAttr>(data).getData();
  if (data.getElementType().isInteger(1)) {
    std::string &bytes = storage.emplace_back();
    if (dense)
      llvm::append_range(bytes, dense.getValues<bool>());
    else
      llvm::append_range(bytes,
                         llvm::map_range(raw, [](char c) { return c != 0; }));
    return bytes;
  }
  if (!dense || !dense.isSplat())
    return {raw.data(), raw.size()};
  std::string &bytes = storage.emplace_back();
  for (int64_t i = 0; i < dense.getNumElements(); ++i)
    llvm::append_range(bytes, raw);
  return bytes;
}

namespace {
struct PoolConstants : pluck::impl::PoolConstantsPassBase<PoolConstants> {
  using Base::Base;
  void runOnOperation() final;
};
} // namespace

void PoolConstants::runOnOperation() {
  ModuleOp module = getOperation();
  if (module.lookupSymbol(kConstantsPool) || module.lookupSymbol(kWeightsPool))
    return;
  llvm::MapVector<Attribute, SmallVector<memref::GetGlobalOp>> uses;
  module.walk(
      [&](memref::GetGlobalOp use) { uses[use.getNameAttr()].push_back(use); });

  struct Constant {
    memref::GlobalOp global;
    StringRef bytes;
    bool isWeight;
    size_t offset = 0;
  };
  SmallVector<Constant> constants;
  std::deque<std::string> storage;
  size_t heldBytes = 0;
  for (auto global :
       llvm::make_early_inc_range(module.getOps<memref::GlobalOp>())) {
    ElementsAttr data = global.getConstantInitValue();
    if (!isa_and_present<DenseElementsAttr, DenseResourceElementsAttr>(data) ||
        !isStorable(data.getElementType()) || global.isPublic())
      continue;
    if (!uses.contains(FlatSymbolRefAttr::get(global))) {
      global.erase();
      continue;
    }
    StringRef bytes = getBytes(data, storage);
    bool isWeight = weights && bytes.size() > kSmallConstantBytes;
    constants.push_back({global, bytes, isWeight});
    heldBytes += isWeight ? 0 : bytes.size();
  }
  // The host hands a batch its members' constants by their addresses.
  if (heldBytes <= kSmallConstantBytes &&
      !module.walk([](BatchOp) { return WalkResult::interrupt(); })
           .wasInterrupted())
    llvm::erase_if(constants, [](const Constant &c) { return !c.isWeight; });

  Pool pools[2];
  for (Constant &constant : constants)
    constant.offset =
        pools[constant.isWeight].add(constant.bytes, constant.global.getType());
  std::string header = pools[1].getFileHeader();
  memref::GlobalOp globals[] = {
      pools[0].empty() ? nullptr
                       : pools[0].createGlobal(module, kConstantsPool, ""),
      weights ? pools[1].createGlobal(module, kWeightsPool, header) : nullptr};

  // Each function asks for a pool's address once.
  DenseMap<Operation *, Value> bases[2];
  IRRewriter rewriter(&getContext());
  for (auto [global, bytes, isWeight, offset] : constants) {
    for (memref::GetGlobalOp use : uses[FlatSymbolRefAttr::get(global)]) {
      Operation *function =
          use->getParentWithTrait<OpTrait::IsIsolatedFromAbove>();
      Value &base = bases[isWeight][function];
      rewriter.setInsertionPointToStart(&function->getRegion(0).front());
      if (!base)
        base = memref::GetGlobalOp::create(rewriter, function->getLoc(),
                                           globals[isWeight].getType(),
                                           globals[isWeight].getName());
      rewriter.setInsertionPoint(use);
      Value shift = arith::ConstantIndexOp::create(
          rewriter, use.getLoc(),
          static_cast<int64_t>(offset + (isWeight ? header.size() : 0)));
      rewriter.replaceOpWithNewOp<memref::ViewOp>(use, use.getType(), base,
                                                  shift, ValueRange());
    }
    global.erase();
  }
}
