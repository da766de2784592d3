//===- Pipelines.h - Pluck's pass pipelines -------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_PIPELINES_PIPELINES_H
#define PLUCK_PIPELINES_PIPELINES_H

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassOptions.h"

namespace mlir::pluck {

struct GPUPipelineOptions : PassPipelineOptions<GPUPipelineOptions> {
  Option<std::string> chip{*this, "chip",
                           llvm::cl::desc("The GPU to compile for"),
                           llvm::cl::init("sm_80")};
  Option<bool> reportFaults{
      *this, "report-faults",
      llvm::cl::desc("Record faulty data of numbered ops"),
      llvm::cl::init(false)};
  Option<bool> allocate{
      *this, "allocate",
      llvm::cl::desc("Turn scratch from memref.alloc into gpu.alloc"),
      llvm::cl::init(true)};
};

/// `--convert-pluck-to-gpu`: from Pluck's ops to a `gpu.module` and its
/// launches.
void buildPluckToGPUPipeline(OpPassManager &pm,
                             const GPUPipelineOptions &options);

/// `--pluck-to-nvvm-pipeline`: the same, and the kernels on to nvvm.
void buildPluckToNVVMPipeline(OpPassManager &pm,
                              const GPUPipelineOptions &options);

} // namespace mlir::pluck

#endif // PLUCK_PIPELINES_PIPELINES_H
