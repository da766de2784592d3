//===- FlattenFunction.cpp - Host functions on scalars --------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/HostToEmitC/FlattenFunction.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"

#include "Conversion/HostToEmitC/CText.h"
#include "Dialect/Pluck/IR/Internal/HostOps.h"
#include "Dialect/Pluck/IR/Internal/Marks.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/EmitC/IR/EmitC.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::pluck;

namespace {
class Flattener {
public:
  Flattener(func::FuncOp function, const llvm::StringMap<int> &kernelNumbers)
      : function(function), kernelNumbers(kernelNumbers),
        builder(function.getLoc(), function) {}

  LogicalResult run(StringRef name, bool isPlan);

private:
  Type convert(Type type) {
    return type.isIndex() ? builder.getI64Type() : type;
  }
  Value number(int64_t value) {
    return arith::ConstantIntOp::create(builder, value, 64);
  }
  Value get(Value value) { return values.lookup(value); }
  void verbatim(const Twine &text, ValueRange arguments = {}) {
    emitc::VerbatimOp::create(builder, text.str(), arguments);
  }
  Value declareArray(Type element, int64_t count) {
    return emitc::VariableOp::create(
        builder, emitc::ArrayType::get(count, convert(element)),
        builder.getAttr<emitc::OpaqueAttr>(""));
  }
  void setSizes(Value memref, function_ref<Value()> nextDynamic);

  LogicalResult copyBlock(Block &block);
  LogicalResult copyOp(Operation *op);
  LogicalResult copyStructure(Operation *op);
  void copyConstant(arith::ConstantOp op);
  void copyRequire(RequireOp op);
  void copyLaunch(gpu::LaunchFuncOp op);
  void copyReturn(func::ReturnOp op);

  func::FuncOp function;
  const llvm::StringMap<int> &kernelNumbers;
  ImplicitLocOpBuilder builder;
  /// A memref maps to its address.
  IRMapping values;
  DenseMap<Value, SmallVector<Value>> sizes;
  /// The array of a plan, or the state of a call.
  Value context;
};
} // namespace

void Flattener::setSizes(Value memref, function_ref<Value()> nextDynamic) {
  sizes[memref] = llvm::map_to_vector(
      cast<MemRefType>(memref.getType()).getShape(), [&](int64_t size) {
        return ShapedType::isDynamic(size) ? nextDynamic() : number(size);
      });
}

void Flattener::copyConstant(arith::ConstantOp op) {
  // C has no literal for these.
  std::string spelling;
  auto integer = dyn_cast<IntegerAttr>(op.getValue());
  auto real = dyn_cast<FloatAttr>(op.getValue());
  if (integer && integer.getInt() == INT64_MIN)
    spelling = "INT64_MIN";
  else if (real && real.getValue().isNaN())
    spelling = "NAN";
  else if (real && real.getValue().isInfinity())
    spelling = real.getValue().isNegative() ? "-INFINITY" : "INFINITY";

  if (!spelling.empty())
    values.map(op, emitc::ConstantOp::create(
                       builder, convert(op.getType()),
                       emitc::OpaqueAttr::get(op.getContext(), spelling))
                       .getResult());
  else if (op.getType().isIndex())
    values.map(op, number(integer.getInt()));
  else if (integer || real)
    builder.clone(*op, values);
}

void Flattener::copyRequire(RequireOp op) {
  OpBuilder::InsertionGuard guard(builder);
  Value fails =
      arith::XOrIOp::create(builder, get(op.getCondition()),
                            arith::ConstantIntOp::create(builder, 1, 1));
  builder.setInsertionPointToStart(
      scf::IfOp::create(builder, fails).thenBlock());
  auto literal = [&](StringRef text) -> Value {
    return emitc::LiteralOp::create(
        builder, emitc::OpaqueType::get(op.getContext(), "pluck_text"),
        quoteForC(text));
  };
  SmallVector<Value> arguments = {literal(describeLocation(op.getLoc())),
                                  literal(op.getMessage())};
  for (size_t i = 0; i < 2; ++i)
    arguments.push_back(i < op.getValues().size() ? get(op.getValues()[i])
                                                  : number(0));
  verbatim("return pluck_refuse({}, {}, {}, {});", arguments);
}

void Flattener::copyLaunch(gpu::LaunchFuncOp op) {
  std::string addresses;
  SmallVector<Value> operands;
  for (Value operand : op.getKernelOperands()) {
    addresses += operand.getDefiningOp<LLVM::AllocaOp>() ? "{}, " : "&{}, ";
    operands.push_back(get(operand));
  }
  Value shared = op.getDynamicSharedMemorySize();
  operands.append({context, get(op.getGridSizeX()), get(op.getBlockSizeX()),
                   op.hasClusterSize() ? get(op.getClusterSizeX()) : number(1),
                   shared ? get(shared) : number(0)});
  verbatim("{{ void *arguments[] = {{" + addresses +
               "NULL}; pluck_launch({}, " +
               Twine(kernelNumbers.lookup(op.getKernelName())) +
               ", {}, {}, {}, {}, arguments); }",
           operands);
}

void Flattener::copyReturn(func::ReturnOp op) {
  for (auto [i, size] : llvm::enumerate(op.getOperands()))
    verbatim("{}[" + Twine(i) + "] = {};", {context, get(size)});
  func::ReturnOp::create(
      builder,
      op.getNumOperands() == 0
          ? ValueRange()
          : ValueRange(
                arith::ConstantIntOp::create(builder, 0, 32)->getResults()));
}

/// Copies an op of arith or scf, with i64 in place of `index`.
LogicalResult Flattener::copyStructure(Operation *op) {
  Operation *copy = builder.insert(op->cloneWithoutRegions(values));
  for (Value result : copy->getResults())
    result.setType(convert(result.getType()));
  for (auto [from, to] : llvm::zip(op->getRegions(), copy->getRegions())) {
    if (from.empty())
      continue;
    OpBuilder::InsertionGuard guard(builder);
    Block *block = builder.createBlock(&to);
    for (BlockArgument argument : from.getArguments())
      values.map(argument,
                 block->addArgument(convert(argument.getType()), op->getLoc()));
    if (failed(copyBlock(from.front())))
      return failure();
  }
  return success();
}

LogicalResult Flattener::copyOp(Operation *op) {
  builder.setLoc(op->getLoc());
  LogicalResult result = success();
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](arith::ConstantOp constant) { copyConstant(constant); })
      .Case([&](RequireOp require) { copyRequire(require); })
      .Case([&](gpu::LaunchFuncOp launch) { copyLaunch(launch); })
      .Case([&](ListOp list) {
        MemRefType type = list.getType();
        values.map(list,
                   declareArray(type.getElementType(), type.getNumElements()));
        for (auto [i, item] : llvm::enumerate(list.getItems()))
          verbatim("{}[" + Twine(i) + "] = {};", {get(list), get(item)});
      })
      .Case([&](PickOp pick) {
        Value item = emitc::SubscriptOp::create(
            builder, cast<TypedValue<emitc::ArrayType>>(get(pick.getList())),
            get(pick.getNumber()));
        values.map(pick,
                   emitc::LoadOp::create(builder, convert(pick.getType()), item)
                       .getResult());
      })
      .Case([&](LLVM::AllocaOp records) {
        std::optional<int64_t> count =
            getConstantIntValue(records.getArraySize());
        if (count > 0)
          values.map(records,
                     declareArray(records.getElemType(), count.value_or(0)));
        else
          result = op->emitOpError("requires a constant size");
      })
      .Case([&](PutOp put) {
        Value value = get(put.getValue());
        verbatim("memcpy({} + {}, &{}, sizeof {});",
                 {get(put.getRecords()), get(put.getPlace()), value, value});
      })
      .Case([&](func::CallOp call) {
        SmallVector<Value> arguments = {context};
        for (Value operand : call.getOperands())
          arguments.push_back(get(operand));
        if (call.getCallee() == kCollectiveFunction ||
            call.getCallee() == kTensorMapFunction)
          verbatim(
              call.getCallee() + "(" +
                  llvm::join(SmallVector<StringRef>(arguments.size(), "{}"),
                             ", ") +
                  ");",
              arguments);
        else
          result = op->emitOpError("cannot run on the host");
      })
      .Case([&](func::ReturnOp terminator) { copyReturn(terminator); })
      .Case<arith::IndexCastOp, arith::IndexCastUIOp>([&](auto cast) {
        values.map(cast.getResult(),
                   convertScalarToDtype(
                       builder, op->getLoc(), get(cast.getIn()),
                       convert(cast.getType()), isa<arith::IndexCastUIOp>(op)));
      })
      .Case([&](memref::DimOp dim) {
        ArrayRef<Value> known = sizes[dim.getSource()];
        auto index = static_cast<size_t>(dim.getConstantIndex().value_or(-1));
        if (index < known.size())
          values.map(dim, known[index]);
        else
          result =
              op->emitOpError("requires a constant dimension within the rank");
      })
      .Case([&](memref::ViewOp view) {
        values.map(view, arith::AddIOp::create(builder, get(view.getSource()),
                                               get(view.getByteShift()))
                             .getResult());
        auto size = view.getSizes().begin();
        setSizes(view, [&] { return get(*size++); });
      })
      // Its address stays its buffer's. A kernel gets an offset as a number.
      .Case([&](memref::ReinterpretCastOp view) {
        values.map(view, values.lookupOrNull(view.getSource()));
        sizes[view] =
            llvm::map_to_vector(view.getMixedSizes(), [&](OpFoldResult size) {
              std::optional<int64_t> known = getConstantIntValue(size);
              return known ? number(*known) : get(cast<Value>(size));
            });
      })
      // The runtime knows where a pool is. Kernels name other constants
      // themselves, so the host needs only their sizes.
      .Case([&](memref::GetGlobalOp global) {
        setSizes(global, nullptr);
        if (isPool(global.getName()))
          values.map(global, emitc::CallOpaqueOp::create(
                                 builder, builder.getI64Type(),
                                 (global.getName() + "_address").str(), context)
                                 .getResult(0));
      })
      .Case<memref::CastOp, memref::ExtractAlignedPointerAsIndexOp,
            LLVM::IntToPtrOp>([&](Operation *) {
        values.map(op->getResult(0), values.lookupOrNull(op->getOperand(0)));
        SmallVector<Value> known = sizes.lookup(op->getOperand(0));
        sizes[op->getResult(0)] = std::move(known);
      })
      .Default([&](Operation *) {
        result = isa<arith::ArithDialect>(op->getDialect()) ||
                         isa<scf::ForOp, scf::IfOp, scf::YieldOp>(op)
                     ? copyStructure(op)
                     : op->emitOpError("cannot run on the host");
      });
  return result;
}

LogicalResult Flattener::copyBlock(Block &block) {
  return success(llvm::all_of(
      block, [&](Operation &op) { return succeeded(copyOp(&op)); }));
}

LogicalResult Flattener::run(StringRef name, bool isPlan) {
  auto flat =
      func::FuncOp::create(builder, name, builder.getFunctionType({}, {}));
  flat.setPrivate();
  Block *body = builder.createBlock(&flat.getBody());
  auto add = [&](Type type) -> Value {
    return body->addArgument(type, function.getLoc());
  };
  if (!isPlan)
    context = add(emitc::PointerType::get(
        emitc::OpaqueType::get(function.getContext(), "pluck_call")));
  for (BlockArgument argument : function.getArguments()) {
    if (!isa<MemRefType>(argument.getType())) {
      values.map(argument, add(convert(argument.getType())));
      continue;
    }
    if (!isPlan)
      values.map(argument, add(builder.getI64Type()));
    setSizes(argument, [&] { return add(builder.getI64Type()); });
  }
  if (isPlan)
    context = add(emitc::PointerType::get(builder.getI64Type()));
  flat.setType(builder.getFunctionType(
      body->getArgumentTypes(),
      SmallVector<Type>(isPlan ? 1 : 0, builder.getI32Type())));
  return copyBlock(function.front());
}

LogicalResult
pluck::flattenFunction(func::FuncOp function, StringRef name, bool isPlan,
                       const llvm::StringMap<int> &kernelNumbers) {
  return Flattener(function, kernelNumbers).run(name, isPlan);
}
