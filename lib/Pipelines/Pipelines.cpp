//===- Pipelines.cpp - Pluck's pass pipelines -----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "pluck/Pipelines/Pipelines.h"

#include "Target/PTX.h"
#include "mlir/Transforms/Passes.h"
#include "pluck/Conversion/Passes.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"

using namespace mlir;

void pluck::buildPluckToGPUPipeline(OpPassManager &pm,
                                    const GPUPipelineOptions &options) {
  pm.addPass(createFormDispatchesPass());
  pm.addPass(createBufferizePass());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createEmitKernelsPass({options.chip, options.reportFaults}));
  pm.addPass(createCSEPass());
}

void pluck::buildPluckToNVVMPipeline(OpPassManager &pm,
                                     const GPUPipelineOptions &options) {
  buildPluckToGPUPipeline(pm, options);
  // The passes above report a chip that does not exist.
  if (const Chip *chip = lookupChip(options.chip))
    buildKernelsToNVVMPipeline(pm, *chip);
}
