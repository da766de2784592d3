//===- PTX.cpp - From a module of kernels to PTX --------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Target/PTX/PTX.h"

#include "Target/CodeGen.h"
#include "Target/Toolkit.h"
#include "mlir/Conversion/Passes.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/TypeFromLLVM.h"
#include "mlir/Transforms/Passes.h"
#include "pluck/Conversion/Passes.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Transforms/IPO/Internalize.h"

using namespace mlir;

std::unique_ptr<Pass> pluck::createAttachTargetPass(const Chip &chip) {
  GpuNVVMAttachTargetOptions target;
  target.moduleMatcher = "^" + kKernelModule.str();
  target.chip = chip.name;
  target.features = chip.ptxFeature;
  return createGpuNVVMAttachTarget(target);
}

void pluck::buildKernelsToNVVMPipeline(OpPassManager &kernels) {
  kernels.addPass(createSCFToControlFlowPass());
  kernels.addPass(createConvertGpuOpsToNVVMOps());
  kernels.addPass(createConvertMathToLLVMPass());
  kernels.addPass(createConvertNVVMToLLVMPass());
  kernels.addPass(createReconcileUnrealizedCastsPass());
  kernels.addPass(createCSEPass());
}

/// Without libdevice, a call of it would silently stay in the PTX.
static LogicalResult linkLibdevice(llvm::Module &module, Location loc) {
  if (llvm::none_of(module, [](const llvm::Function &function) {
        return function.getName().starts_with("__nv_");
      }))
    return success();
  constexpr StringLiteral kName = "nvvm/libdevice/libdevice.10.bc";
  std::optional<std::string> path = pluck::findToolkitFile(kName);
  if (!path)
    return emitError(loc) << "cannot find the CUDA toolkit's " << kName
                          << "; set CUDA_HOME";
  llvm::SMDiagnostic error;
  std::unique_ptr<llvm::Module> library =
      llvm::getLazyIRFileModule(*path, error, module.getContext());
  if (!library)
    return emitError(loc) << "cannot read " << *path << ": "
                          << error.getMessage();
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  auto internalize = [](llvm::Module &linked, const StringSet<> &imported) {
    llvm::internalizeModule(linked, [&](const llvm::GlobalValue &value) {
      return !imported.contains(value.getName());
    });
  };
  if (llvm::Linker::linkModules(module, std::move(library),
                                llvm::Linker::LinkOnlyNeeded, internalize))
    return emitError(loc) << "cannot link " << *path;
  return success();
}

/// The driver loads PTX only if it holds every function that it calls.
static LogicalResult checkCalls(gpu::GPUModuleOp kernels,
                                const llvm::Module &linked) {
  auto check = [&](LLVM::CallOp call) -> WalkResult {
    std::optional<StringRef> name = call.getCallee();
    if (!name)
      return emitError(call.getLoc(), "cannot be compiled for a GPU: it needs "
                                      "an indirect call");
    const llvm::Function *callee = linked.getFunction(*name);
    if (callee->isDeclaration() && !callee->isIntrinsic())
      return emitError(call.getLoc(),
                       "cannot be compiled for a GPU: it calls '")
             << *name << "', which is not defined";
    // LLVM calls through a pointer where the types disagree.
    if (LLVM::TypeFromLLVMIRTranslator(*call.getContext())
            .translateType(callee->getFunctionType()) !=
        call.getCalleeFunctionType())
      return emitError(call.getLoc(),
                       "cannot be compiled for a GPU: it calls '")
             << *name << "' with other types than libdevice has";
    return WalkResult::advance();
  };
  return failure(kernels.walk(check).wasInterrupted());
}

/// The limit before PTX 8.1, which only a batch's records may pass.
static constexpr uint64_t kMaxParameterBytes = 4096;

static LogicalResult checkParameters(gpu::GPUModuleOp kernels) {
  DataLayout layout(kernels);
  for (auto kernel : kernels.getOps<LLVM::LLVMFuncOp>()) {
    uint64_t bytes = 0;
    for (Type type : kernel.getArgumentTypes()) {
      uint64_t size = layout.getTypeSize(type);
      bytes = llvm::alignTo(bytes, size) + size;
    }
    if (bytes > kMaxParameterBytes)
      return emitError(kernel.getLoc(), "cannot be compiled for a GPU: its "
                                        "tensors, sizes and scalars take ")
             << bytes << " bytes of a kernel's parameters, which hold "
             << kMaxParameterBytes << "; split it into several ops";
  }
  return success();
}

/// A batch's records and tensor maps are the parameters that point to a known
/// number of bytes, and they are passed by value. Gives the PTX version that
/// has room for all parameters.
static StringRef passRecordsByValue(llvm::Module &module,
                                    const pluck::Chip &chip) {
  StringRef version = chip.ptxFeature;
  for (llvm::Function &kernel : module)
    for (llvm::Argument &records : kernel.args()) {
      uint64_t bytes = kernel.getParamDereferenceableBytes(records.getArgNo());
      if (bytes == 0 ||
          kernel.getCallingConv() != llvm::CallingConv::PTX_Kernel)
        continue;
      llvm::LLVMContext &context = module.getContext();
      records.addAttr(llvm::Attribute::getWithByValType(
          context,
          llvm::ArrayType::get(llvm::Type::getInt8Ty(context), bytes)));
      records.addAttr(llvm::Attribute::get(context, "nvvm.grid_constant"));
      if (bytes + kernel.arg_size() * sizeof(int64_t) > kMaxParameterBytes)
        version = std::max<StringRef>(version, "+ptx81");
    }
  return version;
}

FailureOr<std::string> pluck::emitPTX(gpu::GPUModuleOp kernels,
                                      const Chip &chip) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module = translateToLLVM(kernels, context);
  if (!module || failed(linkLibdevice(*module, kernels.getLoc())) ||
      failed(checkCalls(kernels, *module)) || failed(checkParameters(kernels)))
    return failure();
  // A chain of comparisons diverges no more than a jump table, and the
  // simulator has no indirect branches.
  for (llvm::Function &function : *module)
    if (!function.isDeclaration())
      function.addFnAttr("no-jump-tables", "true");
  StringRef version = passRecordsByValue(*module, chip);
  return generateCode(*module,
                      {"nvptx64-nvidia-cuda", chip.name.str(), version.str(),
                       llvm::CodeGenFileType::AssemblyFile,
                       /*transformLoops=*/false},
                      kernels.getLoc());
}
