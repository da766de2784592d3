//===- InsertShapeChecks.cpp - Checks at run time -------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Internal/DispatchOps.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "Dialect/Pluck/IR/Internal/HostOps.h"
#include "Dialect/Pluck/Transforms/Branches.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Shard/IR/ShardOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "pluck/Dialect/Pluck/IR/Operator.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::pluck {
#define GEN_PASS_DEF_INSERTSHAPECHECKSPASS
#include "pluck/Dialect/Pluck/Transforms/Passes.h.inc"
} // namespace mlir::pluck

using namespace mlir;
using namespace mlir::pluck;
using arith::CmpIPredicate;

namespace {
/// Goes through a function in order, and knows the sizes of each tensor so far.
class Checker {
public:
  explicit Checker(func::FuncOp function)
      : function(function), builder(function.getLoc(), function.getBody()) {}

  LogicalResult run();

private:
  void visit(Operation *op);
  void checkOperator(OperatorInterface op);
  void checkCast(tensor::CastOp op);
  void checkInPlaceResults(func::ReturnOp op);
  void checkLoop(scf::ForOp op);
  void checkLastStep(scf::ForOp op);
  void countFromZero(scf::ForOp op);
  void checkBranch(scf::IfOp op);
  void checkDivision(Operation *op, bool isSigned);
  void checkRule(const SizeRule &rule);
  void define(Value tensor, SmallVector<Value> tensorSizes, const Twine &name);
  void require(Value condition, const Twine &message, ValueRange values = {});

  Value resolve(const Extent &extent);
  Value number(int64_t value) {
    return arith::ConstantIndexOp::create(builder, value);
  }
  Value compare(CmpIPredicate predicate, Value lhs, Value rhs) {
    return builder.createOrFold<arith::CmpIOp>(predicate, lhs, rhs);
  }

  func::FuncOp function;
  ImplicitLocOpBuilder builder;
  DenseMap<Value, SmallVector<Value>> sizes;
  /// What starts each message: the op being visited.
  std::string subject;
  /// Inside a branch, whether the call takes another way. Else null.
  Value isSkipped;
  bool broken = false;
};
} // namespace

void Checker::require(Value condition, const Twine &message,
                      ValueRange values) {
  if (isSkipped)
    condition = builder.createOrFold<arith::OrIOp>(condition, isSkipped);
  if (broken || matchPattern(condition, m_One()))
    return;
  std::string text = subject + message.str();
  if (!matchPattern(condition, m_Zero())) {
    RequireOp::create(builder, condition, text, values);
    return;
  }
  for (auto [i, value] : llvm::enumerate(values)) {
    std::optional<int64_t> known = getConstantIntValue(value);
    text.replace(text.find("{" + std::to_string(i) + "}"), 3,
                 known ? std::to_string(*known) : "?");
  }
  emitError(builder.getLoc(), text);
  broken = true;
}

Value Checker::resolve(const Extent &extent) {
  return extent.materialize(
      builder, builder.getLoc(),
      [&](Value tensor, int64_t i) { return sizes[tensor][i]; });
}

/// Records a tensor's sizes, and keeps their product so far below 2^63 that no
/// later arithmetic on them overflows. An empty dimension counts as 1, since
/// kernels multiply the others.
void Checker::define(Value tensor, SmallVector<Value> tensorSizes,
                     const Twine &name) {
  Value room = number(int64_t(1) << 48);
  for (Value size : tensorSizes)
    room = builder.createOrFold<arith::DivSIOp>(
        room, builder.createOrFold<arith::MaxSIOp>(size, number(1)));
  require(compare(CmpIPredicate::sgt, room, number(0)),
          "requires the sizes of " + name + " to multiply to 2^48 at most");
  sizes[tensor] = std::move(tensorSizes);
}

void Checker::checkRule(const SizeRule &rule) {
  Value found = resolve(rule.found);
  Value expected = resolve(rule.expected);
  Value holds;
  switch (rule.relation) {
  case SizeRule::Equals:
    holds = compare(CmpIPredicate::eq, found, expected);
    break;
  case SizeRule::AtLeast:
    holds = compare(CmpIPredicate::sge, found, expected);
    break;
  case SizeRule::AtMost:
    holds = compare(CmpIPredicate::sle, found, expected);
    break;
  case SizeRule::Divides:
    Value times = builder.createOrFold<arith::DivSIOp>(
        expected, builder.createOrFold<arith::MaxSIOp>(found, number(1)));
    holds =
        compare(CmpIPredicate::eq,
                builder.createOrFold<arith::MulIOp>(times, found), expected);
    break;
  }
  for (const Extent &other : rule.alternatives)
    holds = builder.createOrFold<arith::OrIOp>(
        holds, compare(CmpIPredicate::eq, found, resolve(other)));
  require(holds, rule.describe("{0}", "{1}"), {found, expected});
}

void Checker::checkOperator(OperatorInterface op) {
  ShapeRules shape = op.getShapeRules();
  for (const SizeRule &rule : shape.rules)
    checkRule(rule);
  for (auto [result, extents] : llvm::zip(op->getResults(), shape.results))
    define(result,
           llvm::map_to_vector(extents,
                               [&](const Extent &e) { return resolve(e); }),
           "result " + Twine(result.getResultNumber()));
}

void Checker::checkCast(tensor::CastOp op) {
  SmallVector<Value> source = sizes[op.getSource()];
  for (auto [i, size] : llvm::enumerate(op.getType().getShape())) {
    if (ShapedType::isDynamic(size))
      continue;
    require(compare(CmpIPredicate::eq, source[i], number(size)),
            "requires dimension " + Twine(i) + " of its source to be " +
                Twine(size) + ", but found {0}",
            source[i]);
    source[i] = number(size);
  }
  sizes[op] = source;
}

/// A counter that wrapped around would never reach its bound.
void Checker::checkLastStep(scf::ForOp op) {
  using namespace arith;
  Type type = op.getStep().getType();
  Value one = ConstantOp::create(builder, builder.getOneAttr(type));
  Value most = ConstantOp::create(
      builder,
      builder.getIntegerAttr(
          type, APInt::getSignedMaxValue(
                    type.isIndex() ? 64 : type.getIntOrFloatBitWidth())));
  Value step = builder.createOrFold<MaxSIOp>(op.getStep(), one);
  Value below = builder.createOrFold<SubIOp>(op.getUpperBound(), one);
  Value last = builder.createOrFold<SubIOp>(
      below,
      builder.createOrFold<RemUIOp>(
          builder.createOrFold<SubIOp>(below, op.getLowerBound()), step));
  Value fits = compare(CmpIPredicate::sle, last,
                       builder.createOrFold<SubIOp>(most, step));
  require(builder.createOrFold<OrIOp>(fits, compare(CmpIPredicate::sge,
                                                    op.getLowerBound(),
                                                    op.getUpperBound())),
          "requires its counter's type to hold the step past the last");
}

/// Upstream takes a loop for empty if the difference of its constant bounds
/// overflows. Any bound may fold to a constant later, so a loop that might
/// start below 0 counts its iterations instead.
void Checker::countFromZero(scf::ForOp op) {
  using namespace arith;
  APInt known;
  if (matchPattern(op.getLowerBound(), m_ConstantInt(&known)) &&
      known.isNonNegative())
    return;
  Value counter = op.getInductionVar();
  Type type = counter.getType();
  Type wide = type.isIndex() ? type : builder.getI64Type();
  auto constant = [&](int64_t x) -> Value {
    return ConstantOp::create(builder, builder.getIntegerAttr(wide, x));
  };
  auto convert = [&](Value x, Type to) {
    return convertScalarToDtype(builder, op.getLoc(), x, to,
                                /*isUnsignedCast=*/false);
  };
  Value one = constant(1);
  Value lower = convert(op.getLowerBound(), wide);
  Value upper = convert(op.getUpperBound(), wide);
  Value step = builder.createOrFold<MaxSIOp>(convert(op.getStep(), wide), one);
  Value span = builder.createOrFold<SubIOp>(
      builder.createOrFold<MaxSIOp>(upper, lower), lower);
  // No loop lives to see the iterations that this limit cuts off.
  Value most = constant(INT64_MAX);
  op.setUpperBound(builder.createOrFold<MinUIOp>(
      builder.createOrFold<CeilDivUIOp>(span, step), most));
  op.setLowerBound(constant(0));
  op.setStep(one);

  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(op.getBody());
  counter.setType(wide);
  auto offset = MulIOp::create(builder, counter, step);
  counter.replaceAllUsesExcept(
      convert(AddIOp::create(builder, lower, offset), type), offset);
}

void Checker::checkLoop(scf::ForOp op) {
  Value zero = arith::ConstantOp::create(
      builder, builder.getZeroAttr(op.getStep().getType()));
  require(compare(CmpIPredicate::sgt, op.getStep(), zero),
          "requires a positive step");
  if (!matchPattern(op.getStep(), m_One()))
    checkLastStep(op);
  countFromZero(op);
  for (auto [initial, carried, result] :
       llvm::zip(op.getInitArgs(), op.getRegionIterArgs(), op.getResults())) {
    SmallVector<Value> known = sizes.lookup(initial);
    sizes[carried] = known;
    sizes[result] = known;
  }
  for (Operation *inner :
       SmallVector<Operation *>(llvm::make_pointer_range(*op.getBody())))
    visit(inner);
  builder.setInsertionPoint(op.getBody()->getTerminator());
  for (auto [yielded, carried] :
       llvm::zip(op.getYieldedValues(), op.getRegionIterArgs()))
    for (auto [found, expected] :
         llvm::zip(sizes.lookup(yielded), sizes.lookup(carried)))
      require(compare(CmpIPredicate::eq, found, expected),
              "requires a carried tensor to keep its size, {1}, but found {0}",
              {found, expected});
}

void Checker::checkBranch(scf::IfOp op) {
  for (Region &side : op->getRegions()) {
    builder.setInsertionPoint(op);
    Value isOther = builder.createOrFold<arith::XOrIOp>(
        op.getCondition(),
        arith::ConstantIntOp::create(builder, &side == &op.getThenRegion(), 1));
    llvm::SaveAndRestore saved(
        isSkipped, isSkipped
                       ? builder.createOrFold<arith::OrIOp>(isSkipped, isOther)
                       : isOther);
    for (Operation *inner :
         SmallVector<Operation *>(llvm::make_pointer_range(side.getOps())))
      visit(inner);
  }
  broken = broken || failed(convertBranch(op, sizes));
}

void Checker::checkInPlaceResults(func::ReturnOp op) {
  for (auto [number, result] : llvm::enumerate(op.getOperands())) {
    BlockArgument argument = findInPlaceArgument(function, number);
    if (!argument)
      continue;
    for (auto [i, found, expected] :
         llvm::enumerate(sizes.lookup(result), sizes.lookup(argument)))
      require(compare(CmpIPredicate::eq, found, expected),
              "requires dimension " + Twine(i) + " of result " + Twine(number) +
                  " to be {1}, as in argument " +
                  Twine(argument.getArgNumber()) +
                  " whose place it takes, but found {0}",
              {found, expected});
  }
}

void Checker::checkDivision(Operation *op, bool isSigned) {
  Type type = op->getResult(0).getType();
  if (!type.isIntOrIndex())
    return;
  unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  auto differs = [&](unsigned operand, const APInt &value) {
    return compare(CmpIPredicate::ne, op->getOperand(operand),
                   arith::ConstantOp::create(
                       builder, builder.getIntegerAttr(type, value)));
  };
  require(differs(1, APInt::getZero(width)), "divides by zero");
  if (isSigned) {
    Value notLowest = differs(0, APInt::getSignedMinValue(width));
    require(builder.createOrFold<arith::OrIOp>(
                notLowest, differs(1, APInt::getAllOnes(width))),
            "overflows");
  }
  if (isSkipped)
    op->setOperand(
        1, builder.createOrFold<arith::SelectOp>(
               isSkipped,
               arith::ConstantOp::create(builder, builder.getOneAttr(type)),
               op->getOperand(1)));
}

static bool isBesideGrid(Operation *op) {
  auto module = op->getParentOfType<ModuleOp>();
  return module && !module.getOps<shard::GridOp>().empty();
}

void Checker::visit(Operation *op) {
  builder.setInsertionPoint(op);
  builder.setLoc(op->getLoc());
  subject = llvm::formatv("'{0}' op ", op->getName());
  auto dim = dyn_cast<tensor::DimOp>(op);
  auto castOp = dyn_cast<tensor::CastOp>(op);
  if (auto publicOp = dyn_cast<OperatorInterface>(op))
    return checkOperator(publicOp);
  if (auto check = dyn_cast<RequireOp>(op)) {
    subject.clear();
    require(check.getCondition(), check.getMessage(), check.getValues());
    return check.erase();
  }
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return checkLoop(loop);
  // A branch that reads a tensor is part of an element, which may come later.
  // One beside a grid is checked after partitioning, which keeps it whole.
  if (auto branch = dyn_cast<scf::IfOp>(op);
      branch && !marks::kGuard.isOn(op) && !isBesideGrid(op) &&
      branch.getThenRegion().getOps<tensor::ExtractOp>().empty() &&
      branch.getElseRegion().getOps<tensor::ExtractOp>().empty())
    return checkBranch(branch);
  if (auto filler = dyn_cast<DestinationStyleOpInterface>(op);
      filler && filler.hasPureTensorSemantics()) {
    for (OpResult result : op->getResults())
      sizes.try_emplace(result,
                        sizes.lookup(filler.getTiedOpOperand(result)->get()));
    return;
  }
  if (auto terminator = dyn_cast<func::ReturnOp>(op))
    return checkInPlaceResults(terminator);
  if (castOp && castOp.getType().hasRank() &&
      sizes.contains(castOp.getSource()))
    return checkCast(castOp);
  if (dim && sizes.contains(dim.getSource())) {
    ArrayRef<Value> known = sizes[dim.getSource()];
    std::optional<int64_t> index = dim.getConstantIndex();
    if (index && static_cast<size_t>(*index) < known.size())
      dim.replaceAllUsesWith(known[*index]);
    return;
  }

  if (isa<arith::DivSIOp, arith::RemSIOp, arith::CeilDivSIOp,
          arith::FloorDivSIOp>(op))
    checkDivision(op, /*isSigned=*/true);
  if (isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op))
    checkDivision(op, /*isSigned=*/false);
  SmallVector<Value> folded;
  if (isa_and_present<arith::ArithDialect>(op->getDialect()) && !broken &&
      succeeded(builder.tryFold(op, folded)) && !folded.empty())
    op->replaceAllUsesWith(folded);

  auto view = dyn_cast<ViewOp>(op);
  auto empty = dyn_cast<tensor::EmptyOp>(op);
  if (!view && !empty)
    builder.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    if (!isa<RankedTensorType>(result.getType()))
      continue;
    SmallVector<Value> found =
        view
            ? SmallVector<Value>(view.getSizes())
            : getValueOrCreateConstantIndexOp(
                  builder, op->getLoc(),
                  empty ? empty.getMixedSizes()
                        : tensor::getMixedSizes(builder, op->getLoc(), result));
    if (view || empty)
      subject = "this op ";
    for (Value size : found)
      require(compare(CmpIPredicate::sge, size, number(0)),
              "requires sizes of at least 0, but found {0}", size);
    define(result, found, "its result");
  }
}

LogicalResult Checker::run() {
  SmallVector<Operation *> ops(
      llvm::make_pointer_range(function.getBody().front()));
  subject = llvm::formatv("@{0} ", function.getName());
  // Braces in a message stand for numbers.
  llvm::replace(subject, '{', '(');
  for (BlockArgument argument : function.getArguments()) {
    if (!isa<RankedTensorType>(argument.getType()))
      continue;
    std::string name = llvm::formatv("argument {0}", argument.getArgNumber());
    SmallVector<Value> dims = getValueOrCreateConstantIndexOp(
        builder, function.getLoc(),
        tensor::getMixedSizes(builder, function.getLoc(), argument));
    for (auto [i, size] : llvm::enumerate(dims))
      require(compare(CmpIPredicate::sge, size, number(0)),
              "requires dimension " + Twine(i) + " of " + name +
                  " to be at least 0, but found {0}",
              size);
    define(argument, dims, name);
  }
  for (Operation *op : ops)
    visit(op);
  return failure(broken);
}

namespace {
struct InsertShapeChecks
    : pluck::impl::InsertShapeChecksPassBase<InsertShapeChecks> {
  using Base::Base;

  void runOnOperation() final {
    if (onlySharded && !isBesideGrid(getOperation()))
      return;
    if (!getOperation().isExternal() &&
        (failed(verifyInPlaceArguments(getOperation())) ||
         failed(Checker(getOperation()).run())))
      signalPassFailure();
  }
};
} // namespace
