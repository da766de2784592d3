//===- Marks.cpp - The forms of marks, and their verifier -----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Pluck/IR/Internal/Marks.h"

#include "Dialect/Pluck/IR/Internal/DispatchOps.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::pluck;

// Each type has a `read`, which takes any attribute or null, and a `write`.

static bool read(Attribute from, std::monostate &) {
  return isa_and_present<UnitAttr>(from);
}
static Attribute write(Builder &b, std::monostate) { return b.getUnitAttr(); }

template <std::derived_from<Attribute> AttrT>
static bool read(Attribute from, AttrT &to) {
  to = dyn_cast_if_present<AttrT>(from);
  return static_cast<bool>(to);
}
static Attribute write(Builder &, Attribute value) { return value; }

static bool read(Attribute from, bool &to) {
  auto truth = dyn_cast_if_present<BoolAttr>(from);
  to = truth && truth.getValue();
  return static_cast<bool>(truth);
}
static Attribute write(Builder &b, std::same_as<bool> auto value) {
  return b.getBoolAttr(value);
}

static bool read(Attribute from, int64_t &to) {
  auto number = dyn_cast_if_present<IntegerAttr>(from);
  to = number && number.getType().isSignlessInteger(64) ? number.getInt() : -1;
  return to >= 0;
}
static Attribute write(Builder &b, int64_t value) {
  return b.getI64IntegerAttr(value);
}

static bool read(Attribute from, StringRef &to) {
  auto text = dyn_cast_if_present<StringAttr>(from);
  to = text ? text.getValue() : "";
  return static_cast<bool>(text);
}

static bool read(Attribute from, FaultOrigin &to) {
  auto texts = dyn_cast_if_present<ArrayAttr>(from);
  return texts && texts.size() == 3 && read(texts[0], to.op) &&
         read(texts[1], to.operand) && read(texts[2], to.rule);
}
static Attribute write(Builder &b, const FaultOrigin &origin) {
  return b.getStrArrayAttr({origin.op, origin.operand, origin.rule});
}

static bool read(Attribute from, FaultSite &to) {
  auto fields = dyn_cast_if_present<DictionaryAttr>(from);
  to.isFloat = fields && fields.contains("float");
  return fields && read(fields.get("op"), to.origin.op) &&
         read(fields.get("operand"), to.origin.operand) &&
         read(fields.get("rule"), to.origin.rule) &&
         read(fields.get("location"), to.location);
}
static Attribute write(Builder &b, const FaultSite &site) {
  SmallVector<NamedAttribute> fields = {
      {"op", b.getStringAttr(site.origin.op)},
      {"operand", b.getStringAttr(site.origin.operand)},
      {"rule", b.getStringAttr(site.origin.rule)},
      {"location", site.location}};
  if (site.isFloat)
    fields.emplace_back("float", b.getUnitAttr());
  return b.getDictionaryAttr(fields);
}

template <typename T>
static bool read(Attribute from, std::vector<T> &to) {
  if constexpr (std::integral<T>) {
    auto numbers =
        dyn_cast_if_present<mlir::detail::DenseArrayAttrImpl<T>>(from);
    if (numbers)
      to = numbers.asArrayRef();
    return numbers && llvm::all_of(to, [](T number) { return number >= 0; });
  } else {
    auto items = dyn_cast_if_present<ArrayAttr>(from);
    return items && llvm::all_of(items, [&](Attribute item) {
             return read(item, to.emplace_back());
           });
  }
}
template <typename T>
static Attribute write(Builder &b, const std::vector<T> &items) {
  if constexpr (std::integral<T>)
    return mlir::detail::DenseArrayAttrImpl<T>::get(b.getContext(), items);
  else
    return b.getArrayAttr(llvm::map_to_vector(
        items, [&](const T &item) { return write(b, item); }));
}

static bool read(Attribute from, ShardedInterface &to) {
  auto fields = dyn_cast_if_present<DictionaryAttr>(from);
  TypeAttr whole;
  if (!fields || !read(fields.get("whole"), whole) ||
      !isa<FunctionType>(whole.getValue()) ||
      !read(fields.get("grid"), to.grid) || llvm::is_contained(to.grid, 0) ||
      !read(fields.get("splits"), to.splits))
    return false;
  to.wholeType = cast<FunctionType>(whole.getValue());
  auto isAxis = [&](size_t axis) { return axis < to.grid.size(); };
  auto fits = [&](Type type, ArrayRef<std::vector<int>> dimensions) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return dimensions.size() == (tensor ? tensor.getShape().size() : 0) &&
           llvm::all_of(dimensions, [&](ArrayRef<int> axes) {
             return llvm::all_of(axes, isAxis);
           });
  };
  SmallVector<Type> types(to.wholeType.getInputs());
  llvm::append_range(types, to.wholeType.getResults());
  return llvm::all_of_zip(types, to.splits, fits);
}
static Attribute write(Builder &b, const ShardedInterface &interface) {
  return b.getDictionaryAttr({{"whole", TypeAttr::get(interface.wholeType)},
                              {"grid", write(b, interface.grid)},
                              {"splits", write(b, interface.splits)}});
}

int64_t ShardedInterface::countBlocks(size_t tensor, size_t dimension) const {
  int64_t count = 1;
  for (int axis : splits[tensor][dimension])
    count *= grid[axis];
  return count;
}

template <typename T>
std::optional<T> Mark<T>::decode(Attribute attribute) {
  T value = {};
  return read(attribute, value) ? std::optional(std::move(value))
                                : std::nullopt;
}

template <typename T>
Attribute Mark<T>::encode(MLIRContext *context, const T &value) {
  Builder builder(context);
  return write(builder, value);
}

template struct pluck::Mark<>;
template struct pluck::Mark<bool>;
template struct pluck::Mark<int64_t>;
template struct pluck::Mark<StringAttr>;
template struct pluck::Mark<FaultOrigin>;
template struct pluck::Mark<std::vector<FaultSite>>;
template struct pluck::Mark<ShardedInterface>;
template struct pluck::Mark<std::vector<std::vector<int64_t>>>;
template struct pluck::Mark<ProgramAttr>;

namespace {
/// What the verifier requires of one mark, with the words of its errors.
struct MarkRule {
  template <typename... OpTys, typename T>
  static MarkRule on(Mark<T> mark, StringRef holder,
                     StringRef form = "a unit attribute") {
    return {mark.name, holder, form,
            [](Operation *op) { return isa<OpTys...>(op); },
            [](Attribute value) { return Mark<T>::decode(value).has_value(); }};
  }

  StringRef name, holder, form;
  bool (*isHolder)(Operation *);
  bool (*hasForm)(Attribute);
};
} // namespace

static ArrayRef<MarkRule> getMarkRules() {
  using namespace marks;
  constexpr StringLiteral kCount = "an i64 of at least 0";
  static const MarkRule kRules[] = {
      MarkRule::on<linalg::GenericOp>(kElements, "a linalg.generic"),
      MarkRule::on<linalg::GenericOp>(kSoftmax, "a linalg.generic"),
      MarkRule::on<linalg::GenericOp>(kRows, "a linalg.generic"),
      MarkRule::on<linalg::GenericOp>(kPermutes, "a linalg.generic"),
      MarkRule::on<tensor::ExtractOp>(kSameShape, "a tensor.extract"),
      MarkRule::on<scf::ForOp>(kReduction, "an scf.for", "true or false"),
      MarkRule::on<scf::ForOp>(kSequential, "an scf.for"),
      MarkRule::on<scf::IfOp>(kGuard, "an scf.if"),
      MarkRule::on<linalg::LinalgOp>(kProduct, "a structured op of linalg"),
      MarkRule::on<linalg::LinalgOp>(kOverwrites, "a structured op of linalg"),
      MarkRule::on<memref::CopyOp>(kDense, "a memref.copy", "true or false"),
      MarkRule::on<InsertOp>(kPart, "a pluck.insert", kCount),
      MarkRule::on<DispatchOp>(kStrided, "a dispatch"),
      MarkRule::on<FaultOp>(kFaultOf, "a pluck.fault",
                            "the names of an op, an operand and a rule"),
      MarkRule::on<OperatorInterface, DispatchOp, FaultOp>(
          kFaultSite, "a public op, a dispatch or a pluck.fault", kCount),
      MarkRule::on<ModuleOp>(kFaultSites, "a module",
                             "a list of {op, operand, rule, location}"),
      MarkRule::on<FunctionOpInterface>(
          kSharded, "a function",
          "{whole, grid, splits}, with axes of the grid for each dimension"),
      MarkRule::on<ModuleOp>(kGroups, "a module", "a list of arrays of ranks"),
      MarkRule::on<FunctionOpInterface>(kPlanOf, "a function", "a string"),
      MarkRule::on<FunctionOpInterface>(kMaxSharedBytes, "a kernel", kCount),
      MarkRule::on<ModuleOp>(kProgram, "a module", "a #pluck.program")};
  return kRules;
}

/// Kernels and fusion take the body of an element op as all that it computes.
/// The op's own verifier has not run yet.
static LogicalResult verifyElementOp(linalg::GenericOp op) {
  auto isParallel = [](Attribute loop) {
    auto type = dyn_cast<linalg::IteratorTypeAttr>(loop);
    return type && type.getValue() == utils::IteratorType::parallel;
  };
  auto isIdentity = [](Attribute map) {
    return isa<AffineMapAttr>(map) && cast<AffineMapAttr>(map).isIdentity();
  };
  auto refuse = [&](StringRef rule) {
    return op.emitOpError()
           << "has '" << marks::kElements.name << "', so it " << rule;
  };
  if (op->getNumOperands() != 1 || op->getNumRegions() != 1 ||
      op.getProperties().operandSegmentSizes[0] != 0 ||
      !op.getIteratorTypesAttr() || !op.getIndexingMapsAttr() ||
      !llvm::all_of(op.getIteratorTypesAttr(), isParallel) ||
      !llvm::all_of(op.getIndexingMapsAttr(), isIdentity))
    return refuse("requires no inputs, one output, and a parallel loop for "
                  "each of its dimensions");
  if (!llvm::all_of(op.getRegion().getArguments(),
                    std::mem_fn(&Value::use_empty)))
    return refuse("may not read its destination");
  return success();
}

static LogicalResult verifyProduct(linalg::LinalgOp op) {
  if (failed(op->getName().verifyInvariants(op)) ||
      failed(op->getName().verifyRegionInvariants(op)))
    return failure();
  auto refuse = [&](StringRef rule) {
    return op.emitOpError()
           << "has '" << marks::kProduct.name << "', so it requires " << rule;
  };
  if (op.getNumDpsInputs() != 2 || op.getNumDpsInits() != 1 ||
      !ProductLoops::of(op))
    return refuse("the loops of a matrix product");
  if (!multipliesFloats(op))
    return refuse("factors of one float type, and sums of that type or in f32");
  return success();
}

LogicalResult PluckDialect::verifyOperationAttribute(Operation *op,
                                                     NamedAttribute mark) {
  for (const MarkRule &rule : getMarkRules()) {
    if (rule.name != mark.getName())
      continue;
    if (!rule.isHolder(op))
      return op->emitOpError() << "cannot have '" << rule.name
                               << "', which belongs on " << rule.holder;
    if (!rule.hasForm(mark.getValue()))
      return op->emitOpError()
             << "requires '" << rule.name << "' to be " << rule.form
             << ", but found " << mark.getValue();
  }
  if (mark.getName() == marks::kElements.name)
    return verifyElementOp(cast<linalg::GenericOp>(op));
  if (mark.getName() == marks::kProduct.name)
    return verifyProduct(cast<linalg::LinalgOp>(op));
  if (mark.getName() == marks::kProgram.name)
    return verifyEntries(cast<ModuleOp>(op),
                         cast<ProgramAttr>(mark.getValue()));
  return success();
}

LogicalResult PluckDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                     unsigned argument,
                                                     NamedAttribute mark) {
  if (mark.getName() != kResultAttr || Mark<int64_t>::decode(mark.getValue()))
    return success();
  return op->emitOpError() << "requires '" << kResultAttr << "' on argument "
                           << argument << " to be an i64 of at least 0";
}
