//===- Passes.td - Conversions out of Pluck -------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_CONVERSION_PASSES_TD
#define PLUCK_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def RaiseToPluckPass : Pass<"raise-to-pluck", "::mlir::ModuleOp"> {
  let summary = "Finds lookups, bags, updates, top-k and softmax in other front ends' IR";
  let description = [{
    The pass [raises](glossary.md#raising) a front end's IR: it replaces the forms that it
    recognizes with Pluck's ops, and leaves everything else as it is.
    [Embedding](embedding.md#raising) lists the forms.
    [Foreign ops](glossary.md#foreign-op) are matched by name, so their dialects may be
    unregistered.
  }];
  let options = [
    Option<"skipSharded", "skip-sharded", "bool", "false",
           "Leave alone a module that has a `shard.grid`">,
    Option<"remarks", "remarks", "bool", "false",
           "Say in a remark why an op that resembles a known form was not raised">
  ];
  let dependentDialects = [
    "PluckDialect", "::mlir::cf::ControlFlowDialect", "::mlir::linalg::LinalgDialect"
  ];
}

def ConvertPluckToLinalgPass : Pass<"convert-pluck-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Lowers Pluck's ops to linalg, scf, arith and math, on tensors";
  let description = [{
    This is the portable lowering, which the `cpu` target uses. Gathers and elementwise
    steps become `linalg.generic`. The rest becomes an `scf.forall` over rows, in which
    top-k filters by a threshold, attention runs an online softmax, and bags and gradients
    sum rows. On a fault, each op gives the result that its description states.

    The dispatches of ops on tables, and their batches, are lowered once they are on memrefs.
    A batch becomes a loop over its members. Its body is on tensors again, so it needs another
    `--pluck-bufferize`.
  }];
  let options = [
    Option<"reportFaults", "report-faults", "bool", "false",
           "Call `@pluck_report_fault(site, position, value)` for faulty data">,
    Option<"prefetch", "prefetch", "bool", "false",
           "Prefetch a table's rows with `memref.prefetch`, for a CPU">
  ];
  let dependentDialects = [
    "::mlir::bufferization::BufferizationDialect", "::mlir::memref::MemRefDialect",
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"
  ];
}

class Pluck_ShardingPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = [
    "PluckDialect", "::mlir::linalg::LinalgDialect", "::mlir::scf::SCFDialect"
  ];
}

def PartitionPass : Pluck_ShardingPass<"pluck-partition"> {
  let summary = "Turns a function with `shard.shard` annotations into each device's program";
  let description = [{
    The pass splits the annotated tensors among the devices, and inserts the
    [collectives](glossary.md#collective) of upstream's `shard` dialect. Sizes may be
    dynamic, and need not divide evenly among the devices. [Sharding](sharding.md) gives
    the rules.
  }];
}

def LowerCollectivesPass : Pluck_ShardingPass<"pluck-lower-collectives"> {
  let summary = "Lowers the collectives of partitioned functions to `pluck.collective`";
  let description = [{
    The pass replaces the `shard` dialect's collectives with Pluck's internal op. Each
    partitioned function gets a new last argument, which is the rank of the device that
    runs it.
  }];
}

def EmitCollectivesPass : Pass<"pluck-emit-collectives", "::mlir::ModuleOp"> {
  let summary = "Turns each `pluck.collective` on memrefs into a call of the C runtime";
  let description = [{
    The pass runs after `--pluck-bufferize`. Each call passes the kind of collective, its
    group of devices, the addresses of its two buffers, and the number and size of the
    elements.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::memref::MemRefDialect"];
}

class Pluck_ElementsPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = [
    "PluckDialect", "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect"
  ];
}

def LowerForeignOpsPass : Pluck_ElementsPass<"pluck-lower-foreign-ops"> {
  let summary = "Lowers the scans, scatters, sorts and attention of torch-mlir and IREE";
  let description = [{
    The pass handles the foreign ops that `--raise-to-pluck` left, and matches them by
    name. They become `pluck.scan`, `pluck.top_k`, `pluck.embedding_update` and linalg's
    ops. It is an error if such an op's operands or region do not fit its definition. Any
    other op of an unregistered dialect is an error too.
  }];
}

def LowerToElementsPass : Pluck_ElementsPass<"pluck-lower-to-elements"> {
  let summary = "Rewrites the ops of linalg and tensor as element ops";
  let description = [{
    The pass gives these ops one form, so that later passes can fuse them. Each becomes an
    [element op](glossary.md#element-op): a `linalg.generic` without inputs, whose body
    computes one element from its indices and reads other tensors with `tensor.extract`. A
    reduction is a loop in that body. Reshapes become `pluck.view`s.

    The rules on dynamic sizes become run-time checks, which are `pluck.require` ops. So
    does a `cf.assert` on a value that the [host](glossary.md#host) knows, and any other
    `cf.assert` becomes a [fault](glossary.md#fault). The program's own `tensor.extract`s
    get bounds checks, and arithmetic gets
    [one result on every target](programs.md#arithmetic). If only a kernel can compute a
    scalar, the host's loops and branches carry that scalar as a tensor. Other ops are
    left alone.
  }];
  let options = [
    Option<"keepProducts", "keep-products", "bool", "false",
           "Keep matrix products whole, with the transposes and broadcasts of their operands">,
    Option<"insertParts", "insert-parts", "bool", "false",
           "Make a concatenation of lookups or bags a chain of `pluck.insert`s, for `--pluck-fuse-tables`">
  ];
}

defvar Pluck_RemarksOption =
    Option<"remarks", "remarks", "bool", "false", "Explain each decision in a remark">;

def FuseElementsPass : Pluck_ElementsPass<"pluck-fuse-elements"> {
  let summary = "Fuses element ops and lookups into the element ops that read them";
  let description = [{
    The pass inlines a producer's body where its result is read, so that the tensor
    between the two ops is never written. A producer that only moves data, such as a
    transpose, is fused into all its readers. Any other producer must have a single
    reader, and no reduction of its own. An expensive one, with a `math` op or a float
    division, is not fused into a broadcast, which would repeat its work. Fusion changes
    no bit of any result.
  }];
  let options = [Pluck_RemarksOption];
}

def FuseTablesPass : Pluck_ElementsPass<"pluck-fuse-tables"> {
  let summary = "Fuses the ops on embedding tables with their neighbours";
  let description = [{
    A sparse gradient whose rows only feed `pluck.embedding_adagrad`, or
    `pluck.embedding_update` with `mode(add)`, becomes one op with it. Lookups and bags write
    straight into a concatenation that follows. Ops on tables that occur several times in a
    block become dispatches, for `--pluck-batch-tables`, and read a gradient that is a slice
    of a matrix where it lies.
  }];
  let options = [Pluck_RemarksOption];
}

def BatchTablesPass : Pass<"pluck-batch-tables", "::mlir::ModuleOp"> {
  let summary = "Lets independent ops on embedding tables share their launches";
  let description = [{
    This is horizontal fusion, on memrefs. The pass reorders each block as far as its buffers
    allow, and gathers dispatches of one op and one element type in a
    [`pluck.batch`](glossary.md#batch). Their sizes, their index types and most of their
    clauses may differ. Element ops that prepare the tables' operands are batched too, if they
    compute the same thing from different tensors.
  }];
  let options = [
    Pluck_RemarksOption,
    Option<"elements", "elements", "bool", "true", "Batch element ops too, which a CPU does not need">
  ];
  let dependentDialects = ["PluckDialect"];
}

def FuseDispatchesPass : Pluck_ElementsPass<"pluck-fuse-dispatches"> {
  let summary = "Fuses element ops into dispatches";
  let description = [{
    The pass moves neighbouring ops into a dispatch, so that they need no kernels of their
    own. A sample absorbs the producer of its logits, and takes a clause that is one scalar for
    all rows as that scalar. Top-k absorbs the producer of its scores, the elementwise consumers of its
    results, and a softmax over them. `pluck.moe_combine` absorbs its elementwise
    consumers. Attention reads and writes slices and transposes through strides, without
    copying them. It also reads them so where it is still a public op, as on the CPU.
  }];
  let options = [Pluck_RemarksOption];
}

def FuseRowsPass : Pass<"pluck-fuse-rows", "::mlir::ModuleOp"> {
  let summary = "Fuses reductions with the element ops on their rows";
  let description = [{
    The pass makes one element op of a softmax, a normalization or a mean, so that a GPU
    needs one launch for it and reads each row once. An op takes in the producers that
    nothing else needs and that stay within its rows: reductions, arithmetic on their
    results, and elementwise ops. The sizes of the rows must be provably equal. This
    pass changes no bit of any result.
  }];
  let options = [Pluck_RemarksOption];
}

def EmitKernelsPass : Pass<"pluck-emit-kernels", "::mlir::ModuleOp"> {
  let summary = "Turns dispatches on memrefs into kernels and their launches";
  let description = [{
    The pass builds the GPU kernels, in `gpu.module @pluck_kernels`. It replaces each
    dispatch with host code that chooses among the op's kernels and launches them. With
    static shapes, it emits only the kernels that those shapes need. Element ops, scans,
    matrix products marked `pluck.product`, and the copies that `--pluck-bufferize` made
    become kernels too. Ops that need the same kernel share it.
  }];
  let options = [
    Option<"chip", "chip", "std::string", "\"sm_80\"", "The GPU architecture to emit kernels for">,
    Option<"reportFaults", "report-faults", "bool", "false",
           "Record faulty data in the device global `pluck_fault`">,
    Pluck_RemarksOption,
    ListOption<"tune", "tune", "std::string", "[Tunables](tuning.md) to override, each as `KEY=VALUE`">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::gpu::GPUDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect"
  ];
}

def AllocateScratchPass : Pass<"pluck-allocate-scratch", "::mlir::ModuleOp"> {
  let summary = "Puts the buffers that Pluck's kernels use into device memory";
  let description = [{
    The pass is for Pluck's kernels [inside another compiler](embedding.md). If one of
    them uses a `memref.alloc` that has no `memref.dealloc`, that allocation becomes a
    `gpu.alloc`. The buffer is freed at the end of its block, unless it may outlive the
    block.
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect"];
}

def ConvertHostToEmitCPass
    : Pass<"convert-pluck-host-to-emitc", "::mlir::ModuleOp"> {
  let summary = "Lowers plans and launches to EmitC";
  let description = [{
    The pass turns the host code that `--pluck-plan-workspace` leaves into static C
    functions, and nothing else. The N-th [entry](glossary.md#entry) gets `pluck_plan_N`
    and, if it launches kernels, `pluck_run_N`. A memref becomes its address and its
    dynamic sizes.

    If the module has the attribute `pluck.program`, those functions go into a nested
    `module @pluck_host`. The device's code and the constants stay beside that module, for
    `pluck-translate`.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::emitc::EmitCDialect",
    "::mlir::scf::SCFDialect"
  ];
}

#endif // PLUCK_CONVERSION_PASSES_TD
