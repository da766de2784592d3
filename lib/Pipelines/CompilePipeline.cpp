//===- CompilePipeline.cpp - The one way down -----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Target/PTX/PTX.h"
#include "Target/Passes.h"
#include "mlir/Conversion/SCFToOpenMP/SCFToOpenMP.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Transforms/Passes.h"
#include "pluck/Conversion/Passes.h"
#include "pluck/Dialect/Pluck/Transforms/Passes.h"
#include "pluck/Pipelines/Pipelines.h"

using namespace mlir;
using namespace mlir::pluck;

static void addCleanUp(OpPassManager &pm) {
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
}

/// Upstream's inliner, without its canonicalization: that would drop ops whose
/// sizes have not been checked yet.
static std::unique_ptr<Pass> createPlainInliner() {
  std::unique_ptr<Pass> inliner = createInlinerPass();
  (void)inliner->initializeOptions("default-pipeline=",
                                   [](const Twine &) { return failure(); });
  return inliner;
}

/// From what a user or a front end wrote to Pluck's ops and element ops, with
/// every rule on sizes stated. All targets share these passes.
static void addTensorPasses(OpPassManager &pm,
                            const CompilePipelineOptions &options) {
  // Upstream's inliner cannot take foreign ops, so they go first.
  pm.addPass(createRaiseToPluckPass({/*skipSharded=*/true}));
  pm.addPass(createLowerForeignOpsPass());
  pm.addPass(createPlainInliner());
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createUnpackPatternsPass());
  // These checks see the whole sizes, and the later ones each device's.
  pm.addNestedPass<func::FuncOp>(
      createInsertShapeChecksPass({/*onlySharded=*/true}));
  pm.addPass(createPartitionPass());
  pm.addPass(createLowerCollectivesPass());
  pm.addPass(createLowerToElementsPass(
      {/*keepProducts=*/true, /*insertParts=*/options.fuse}));
  pm.addPass(createCheckProgramPass());
  pm.addPass(createDescribeProgramPass(
      {options.target, options.prefix, options.header, options.native,
       options.weights, options.cubin, !options.tune.empty()}));
  pm.addPass(createSymbolDCEPass());
  pm.addNestedPass<func::FuncOp>(createInsertShapeChecksPass());
  addCleanUp(pm);
  pm.addPass(createNumberFaultSitesPass());
  if (options.fuse) {
    pm.addPass(createFuseElementsPass({options.remarks}));
    addCleanUp(pm);
    pm.addPass(createFuseTablesPass({options.remarks}));
  }
}

static void addBufferPasses(OpPassManager &pm,
                            const CompilePipelineOptions &options,
                            bool batches) {
  pm.addPass(createCanonicalizerPass());
  pm.addNestedPass<func::FuncOp>(createVerifyBuffersPass());
  if (batches)
    pm.addPass(createBatchTablesPass({options.remarks}));
  pm.addPass(createEmitCollectivesPass());
  pm.addPass(createPoolConstantsPass({options.weights}));
}

static void addGPUPasses(OpPassManager &pm, const Chip &chip,
                         const CompilePipelineOptions &options) {
  pm.addPass(createFormDispatchesPass());
  if (options.fuse) {
    pm.addPass(createFuseDispatchesPass({options.remarks}));
    pm.addPass(createFuseRowsPass({options.remarks}));
  }
  pm.addPass(createBufferizePass());
  addBufferPasses(pm, options, /*batches=*/options.fuse);
  pm.addPass(
      createEmitKernelsPass({chip.name.str(), /*reportFaults=*/true,
                             options.remarks, llvm::to_vector(options.tune)}));
  pm.addPass(createCSEPass());
  pm.addPass(createPlanWorkspacePass());
  pm.addPass(createAttachTargetPass(chip));
  buildKernelsToNVVMPipeline(pm.nest<gpu::GPUModuleOp>());
}

static void addCPUPasses(OpPassManager &pm,
                         const CompilePipelineOptions &options) {
  if (options.fuse)
    pm.addPass(createFuseDispatchesPass({options.remarks}));
  auto addLowering = [&] {
    pm.addPass(createConvertPluckToLinalgPass(
        {/*reportFaults=*/true, /*prefetch=*/true}));
    pm.addPass(createBufferizePass());
  };
  addLowering();
  if (options.fuse) {
    pm.addNestedPass<func::FuncOp>(createVerifyBuffersPass());
    pm.addPass(createBatchTablesPass({options.remarks, /*elements=*/false}));
    addLowering();
  }
  pm.addPass(createCSEPass());
  addBufferPasses(pm, options, /*batches=*/false);
  pm.addPass(createPlanWorkspacePass());
  pm.addPass(createSplitCPUModulePass());
  OpPassManager &code = pm.nest<ModuleOp>();
  code.addPass(createOutlineComputationsPass());
  code.addPass(createLowerProductsPass());
  code.addPass(createConvertToLoopsPass());
  code.addPass(createStoreAsBitsPass());
  code.addPass(memref::createFoldMemRefAliasOpsPass());
  code.addPass(createCanonicalizerPass());
  code.addPass(createConvertSCFToOpenMPPass());
  code.addPass(createConvertCPUToLLVMPass());
}

void pluck::buildCompilePipeline(OpPassManager &pm,
                                 const CompilePipelineOptions &options) {
  // `--pluck-describe-program` refuses a target that does not exist.
  addTensorPasses(pm, options);
  if (const Chip *chip = lookupChip(options.target))
    addGPUPasses(pm, *chip, options);
  else
    addCPUPasses(pm, options);
  pm.addPass(createConvertHostToEmitCPass());
}
