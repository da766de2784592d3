//===- Passes.td - Conversions out of Pluck -------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_CONVERSION_PASSES_TD
#define PLUCK_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertPluckToLinalgPass : Pass<"convert-pluck-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Lowers Pluck's ops to linalg, scf, arith and math, on tensors";
  let description = [{
    Gathers and elementwise steps become `linalg.generic`. Top-k keeps a heap of k
    indices, and attention runs an online softmax, each in an `scf.forall` over
    rows. Faulty data gives each op's stated result.
  }];
  let options = [
    Option<"reportFaults", "report-faults", "bool", "false",
           "Call `@pluck_report_fault(site, position, value)` for faulty data">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"
  ];
}

def EmitKernelsPass : Pass<"pluck-emit-kernels", "::mlir::ModuleOp"> {
  let summary = "Turns dispatches on memrefs into kernels and their launches";
  let description = [{
    The kernels go into `gpu.module @pluck_kernels`. A dispatch becomes the host
    code that chooses among them and launches them, and static shapes get only the
    kernels that they need. A copy between dense memrefs becomes a kernel too.
  }];
  let options = [
    Option<"chip", "chip", "std::string", "\"sm_80\"", "The GPU to emit for">,
    Option<"reportFaults", "report-faults", "bool", "false",
           "Record faulty data in the device global `pluck_fault`">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::gpu::GPUDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect"
  ];
}

def ConvertHostToEmitCPass
    : Pass<"convert-pluck-host-to-emitc", "::mlir::ModuleOp"> {
  let summary = "Lowers plans and launches to EmitC";
  let description = [{
    Takes the output of `--pluck-plan-workspace`, and leaves only static C
    functions: `pluck_plan_N` for the N-th entry and, if it launches kernels,
    `pluck_run_N`. A memref becomes its address and its dynamic sizes.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::emitc::EmitCDialect",
    "::mlir::scf::SCFDialect"
  ];
}

#endif // PLUCK_CONVERSION_PASSES_TD
