//===- TorchOperators.cpp - Calls of torch.ops.pluck ----------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// torch-mlir imports a custom op as a `torch.operator`, with every argument of
// its schema in order.
//
//===----------------------------------------------------------------------===//

#include "Conversion/RaiseToPluck/Torch.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::pluck;

namespace {
struct Schema {
  StringLiteral name;
  /// PyTorch's arguments in order, as `kind:name`. The kinds are a tensor, a
  /// size, an integer, a float, a unit attribute, and a word. One without a
  /// name changes nothing here.
  StringLiteral arguments;
  /// The op's operands in order. A size is `dynamic_` there, and `static_` as
  /// an attribute.
  StringLiteral operands;
  /// How many of the last arguments an export from an earlier release lacks.
  size_t laterArguments = 0;
};
} // namespace

#define LOOKUP_GRAD                                                            \
  "t:grad t:ids s:rows s:offset i:padding_idx u:scale_grad_by_freq",           \
      "grad ids rows offset"
#define BAG_GRAD                                                               \
  "t:grad t:ids t:offsets s:rows w:mode t:weights t:table s:offset "           \
  "i:padding_idx u:scale_grad_by_freq",                                        \
      "grad ids offsets rows weights table offset"
#define MASKS "t:padding t:mask u:causal f:scale i:block"
#define SCORES " f:softcap t:sinks"

static constexpr Schema kSchemas[] = {
    {"top_k",
     "t:scores s:k i:dim u:largest u:sorted w:ties w:order t:starts t:lengths "
     "w:",
     "scores k starts lengths"},
    {"sample", "t:logits t:uniform t:temperature t:top_k t:top_p t:min_p w:",
     "logits uniform temperature top_k top_p min_p"},
    {"embedding_lookup", "t:table t:ids s:offset i: u: u:", "table ids offset"},
    {"embedding_lookup_grad", LOOKUP_GRAD},
    {"embedding_lookup_sparse_grad", LOOKUP_GRAD},
    {"embedding_bag",
     "t:table t:ids t:offsets w:mode t:weights s:offset i:padding_idx u: u:",
     "table ids offsets weights offset", 2},
    {"embedding_bag_grad", BAG_GRAD},
    {"embedding_bag_sparse_grad", BAG_GRAD},
    {"embedding_bag_weights_grad",
     "t:grad t:table t:ids t:offsets s:offset i:padding_idx",
     "grad table ids offsets offset"},
    {"embedding_renorm", "t:table t:ids f:max_norm f:norm_type", "table ids"},
    {"embedding_update",
     "t:table t:ids t:values w:mode f:static_scale s:offset",
     "table ids values scale offset"},
    {"embedding_adagrad",
     "t:table t:state t:ids t:grad f:static_rate f:eps s:offset",
     "table state ids grad rate offset"},
    {"moe_gate",
     "t:logits i:k w:score t:bias i:groups i:keep_groups u:renormalize f:scale",
     "logits bias"},
    {"moe_dispatch",
     "t:tokens t:experts i:num_experts t:scales i:align t:expert_map "
     "i:quantize",
     "tokens experts scales expert_map", 2},
    {"moe_combine", "t:rows t:slots t:weights", "rows slots weights"},
    {"moe_combine_grad", "t:grad t:slots s:rows t:weights",
     "grad slots rows weights"},
    {"moe_combine_weights_grad", "t:grad t:rows t:slots", "grad rows slots"},
    {"moe_re_routing", "t:tokens t:counts t:scales w:idx_type u:cumulative",
     "tokens counts scales"},
    {"sparse_attention", "t:q t:k t:v t:offsets t:columns " MASKS SCORES,
     "q k v offsets columns padding mask sinks", 2},
    {"sparse_attention_grad",
     "t:q t:k t:v t:offsets t:columns t:out t:lse t:d_out " MASKS
     " t:lse_grad" SCORES,
     "q k v offsets columns out lse d_out padding mask lse_grad sinks", 3},
    {"selected_attention", "t:q t:k t:v t:indices f:scale" SCORES,
     "q k v indices sinks"}};

/// The attribute for the clause `name(word)` of `op`, or null.
static Attribute getWord(Builder &b, StringRef op, StringRef name,
                         StringRef word) {
  auto wrap = [&](auto found) -> Attribute {
    return found ? b.getI32IntegerAttr(static_cast<int32_t>(*found)) : nullptr;
  };
  if (name == "mode")
    return op == "embedding_update" ? wrap(symbolizeUpdateMode(word))
                                    : wrap(symbolizeBagMode(word));
  if (name == "ties" || name == "order")
    return name == "ties" ? wrap(symbolizeTies(word))
                          : wrap(symbolizeOrder(word));
  return name == "score" ? wrap(symbolizeScore(word))
                         : wrap(symbolizeIdxType(word));
}

/// A constant `!torch.float`, or null.
static FloatAttr getTorchFloat(Value value) {
  Operation *op = value.getDefiningOp();
  FloatAttr number;
  if (isOp(op, "torch.constant.float", 0))
    return dyn_cast_if_present<FloatAttr>(op->getAttr("value"));
  if (isOp(op, "torch_c.from_f64", 1))
    matchPattern(op->getOperand(0), m_Constant(&number));
  if (std::optional<int64_t> integer = getTorchInteger(value))
    return Builder(value.getContext())
        .getF64FloatAttr(static_cast<double>(*integer));
  return number;
}

namespace {
/// A call's arguments, sorted into operands and clauses.
struct Call {
  /// Fails if an argument is not what the schema says.
  LogicalResult read(Operation *op, const Schema &schema,
                     PatternRewriter &rewriter);
  /// Makes Pluck's op from what `convert` gives for each operand.
  Operation *create(Location loc, const Schema &schema, TypeRange results,
                    function_ref<Value(StringRef, Value)> convert) const;

  llvm::StringMap<Value> operands;
  NamedAttrList clauses;
};
} // namespace

LogicalResult Call::read(Operation *op, const Schema &schema,
                         PatternRewriter &rewriter) {
  SmallVector<StringRef> arguments;
  schema.arguments.split(arguments, ' ');
  if (op->getNumOperands() > arguments.size() ||
      op->getNumOperands() < arguments.size() - schema.laterArguments)
    return rewriter.notifyMatchFailure(
        op, "it has " + Twine(op->getNumOperands()) +
                " arguments, but the operator takes " +
                Twine(arguments.size()));
  Builder b(op->getContext());
  for (auto [argument, value] : llvm::zip(arguments, op->getOperands())) {
    char kind = argument.front();
    StringRef name = argument.drop_front(2);
    Operation *source = value.getDefiningOp();
    if (name.empty() || isOp(source, "torch.constant.none", 0))
      continue;
    std::optional<int64_t> integer = getTorchInteger(value);
    Attribute clause;
    if ((kind == 't' && getBuiltinType(value)) ||
        (kind == 's' && !integer && spell(value.getType()) == "!torch.int")) {
      operands[name] = value;
      continue;
    }
    if (kind == 'u' && integer == 0)
      continue;
    if (kind == 'u' && integer)
      clause = b.getUnitAttr();
    if ((kind == 's' || kind == 'i') && integer)
      clause = b.getI64IntegerAttr(*integer);
    if (kind == 'f')
      clause = getTorchFloat(value);
    if (kind == 'w' && isOp(source, "torch.constant.str", 0))
      if (auto word = dyn_cast_if_present<StringAttr>(source->getAttr("value")))
        clause = getWord(b, schema.name, name, word);
    if (!clause)
      return rewriter.notifyMatchFailure(
          op, "its argument '" + name + "' is not a " +
                  (kind == 't' ? "tensor" : "constant") + " that the op takes");
    clauses.set(((kind == 's' ? "static_" : "") + name).str(), clause);
  }
  if (schema.name == "top_k") {
    if (!clauses.erase("largest"))
      clauses.set("smallest", b.getUnitAttr());
    if (!clauses.erase("sorted") && !clauses.get("order"))
      clauses.set("order", getWord(b, schema.name, "order", "index"));
  }
  return success();
}

Operation *Call::create(Location loc, const Schema &schema, TypeRange results,
                        function_ref<Value(StringRef, Value)> convert) const {
  OperationState state(loc, ("pluck." + schema.name).str());
  SmallVector<int32_t> segments;
  for (StringRef name : llvm::split(schema.operands, ' ')) {
    Value operand = operands.lookup(name);
    segments.push_back(operand ? 1 : 0);
    if (operand)
      state.addOperands(convert(name, operand));
  }
  state.addTypes(results);
  state.addAttributes(clauses);
  if (state.name.hasTrait<OpTrait::AttrSizedOperandSegments>())
    state.addAttribute("operandSegmentSizes",
                       DenseI32ArrayAttr::get(loc.getContext(), segments));
  return Operation::create(state);
}

static LogicalResult raiseOperator(Operation *op, PatternRewriter &rewriter) {
  auto called = dyn_cast_if_present<StringAttr>(op->getAttr("name"));
  StringRef callee = called ? called.getValue() : "";
  if (!callee.consume_front("torch.pluck."))
    return failure();
  const Schema *schema = llvm::find_if(kSchemas, [&](const Schema &candidate) {
    return candidate.name == callee;
  });
  if (schema == std::end(kSchemas))
    return rewriter.notifyMatchFailure(
        op, "this operator has no op in the dialect");
  Call call;
  if (failed(call.read(op, *schema, rewriter)))
    return failure();
  // A number of results that depends on the arguments comes as a list.
  Operation *last = op;
  if (op->hasOneUse() &&
      op->user_begin()->getName().getStringRef() == "torch.prim.ListUnpack")
    last = *op->user_begin();
  SmallVector<Type> types = llvm::map_to_vector(
      last->getResults(), [](Value x) -> Type { return getBuiltinType(x); });
  if (llvm::is_contained(types, Type()))
    return rewriter.notifyMatchFailure(op, kNoBuiltinType);

  // In Python, a pattern that all batches and heads share may be
  // one-dimensional.
  auto getType = [&](StringRef name, Value operand) -> Type {
    RankedTensorType type = getBuiltinType(operand);
    if (!type)
      return rewriter.getIndexType();
    bool isShared = schema->name.starts_with("sparse_attention") &&
                    (name == "offsets" || name == "columns") &&
                    type.getRank() == 1;
    return isShared ? type.clone({1, 1, type.getDimSize(0)}) : type;
  };
  {
    // The op's own verifier judges the call, before anything is built.
    Block stand;
    OwningOpRef<Operation *> trial =
        call.create(op->getLoc(), *schema, types, [&](StringRef name, Value x) {
          return stand.addArgument(getType(name, x), op->getLoc());
        });
    std::string complaint;
    ScopedDiagnosticHandler quiet(
        op->getContext(), [&](Diagnostic &error) { complaint = error.str(); });
    if (failed(trial->getName().verifyInvariants(*trial)))
      return rewriter.notifyMatchFailure(op, complaint);
  }

  rewriter.replaceAllOpUsesWith(
      last, buildBefore(rewriter, op, false, [&](TensorBuilder &b) {
        Operation *raised = b.insert(call.create(
            op->getLoc(), *schema, types, [&](StringRef name, Value x) {
              Type type = getType(name, x);
              if (type.isIndex())
                return b.toIndices(toSize(b, x)).front();
              Value tensor = toBuiltin(b, x);
              if (tensor.getType() == type)
                return tensor;
              return reshapeTo(b, tensor, type,
                               {b.i64(1), b.i64(1), b.dim(tensor, 0)});
            }));
        return llvm::map_to_vector(
            llvm::zip(raised->getResults(), last->getResults()),
            [&](auto pair) {
              return fromBuiltin(b, std::get<0>(pair), std::get<1>(pair));
            });
      }));
  if (last != op)
    rewriter.eraseOp(last);
  eraseWithProducers(rewriter, op);
  return success();
}

void pluck::populateTorchOperatorRaising(RewritePatternSet &patterns) {
  addRaising(patterns, "torch.operator", raiseOperator);
}
