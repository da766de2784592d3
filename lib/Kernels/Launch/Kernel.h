//===- Kernel.h - Kernels, and the host code around them ------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef PLUCK_LIB_KERNELS_LAUNCH_KERNEL_H
#define PLUCK_LIB_KERNELS_LAUNCH_KERNEL_H

#include "Builder/Replacement.h"
#include "Kernels/Launch/Batch.h"
#include "Kernels/Launch/Buffer.h"
#include "Kernels/Tuning/Policies.h"
#include "Target/Chip.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::pluck::kernels {

/// The shared memory that a block may take on a chip with `wgmma`.
inline constexpr int kWarpgroupSharedBytes = 227 * 1024;

inline constexpr int kWarpSize = 32;

/// The device global that holds a fault: a claim, a site, a position, a value.
inline constexpr StringLiteral kFaultRecord = "pluck_fault";
/// Shared memory comes in units of so many bytes, since LLVM may widen an
/// aligned load to a whole one.
inline constexpr int64_t kSharedUnit = 16;

class Kernel;

/// The geometry of a launch, in host values.
struct Launch {
  /// Any number: none launches nothing, and more than a grid holds are split.
  Int blocks;
  /// A multiple of the warp's size, up to `maxThreads`.
  Int threads;
  /// The blocks in a cluster: 1, 2, 4 or 8.
  Int cluster = 1;
  Int sharedBytes = 0;
  /// Needed when `threads` is not known while compiling.
  int maxThreads = 0;
  /// Limits registers so that this many threads fit a multiprocessor.
  int residentThreads = 0;
};

/// Builds the host's side of one op, or of a batch of them. Its sizes are i64.
class Host : public ReplacementBuilder {
public:
  /// `kernels` is the `gpu.module` that receives them.
  Host(Operation *op, SymbolTable &kernels, const Chip &chip,
       const Policies &policies, bool reportFaults);

  const Chip &getChip() const { return chip; }
  const Policies &getPolicies() const { return policies; }
  Batch &getBatch() { return batch; }

  /// In a batch the condition may vary. Both branches then run, and each
  /// launches for the members that take it. They may not assign a `Var`.
  void when(const Pred &condition, function_ref<void()> then,
            function_ref<void()> otherwise = nullptr);
  /// A loop from 0, whose count may vary in the same way.
  void repeatFor(const Int &count, function_ref<void(const Int &)> body);

  Int dim(Value memref, int64_t dimension);
  /// The product of the dimensions in `[begin, end)`.
  Int product(Value memref, int64_t begin, int64_t end);
  Int elements(Value memref);
  /// A clause that is a literal or an `index` value.
  Int sizeClause(Value value, IntegerAttr literal);
  /// For a strided view, the offset and then each stride. Else none.
  SmallVector<Int> getViewLayout(Value memref);
  /// The distance between the rows along the last dimension, inside one matrix.
  Int getRowStride(Value memref);
  Pred isAligned(Value memref, int bytes);
  /// Whether each row of `memref` starts where that of `other` does.
  Pred haveSameRows(Value memref, Value other);
  /// The narrower of i32 and i64 that is known to hold `limit`.
  IntegerType getCountType(const Int &limit);
  /// Memory from the workspace. Not inside a branch or a loop.
  Value scratch(Type element, const Int &count);

  void launch(const Twine &name, const Launch &shape,
              function_ref<void(Kernel &)> body);
  /// Launches a thread for each `i` in `[0, count)`.
  void launchEach(const Twine &name, const Int &count,
                  function_ref<void(Kernel &, const Int &)> body,
                  int threads = 256);

private:
  friend class Batch;
  friend class Kernel;
  friend class TensorMap;

  Int getAddress(Value memref);
  /// Gives the kernel, and the operands that its body asked for.
  std::pair<gpu::GPUFuncOp, SmallVector<Value>>
  buildKernel(const Twine &name, const Launch &shape, const Int &firstBlock,
              function_ref<void(Kernel &)> body);
  void forEachGrid(const Int &blocks, function_ref<void(const Int &)> body);
  void launchGrid(gpu::GPUFuncOp kernel, const Launch &shape,
                  const Int &firstBlock, ValueRange operands);

  SymbolTable &kernels;
  const Chip &chip;
  const Policies &policies;
  Batch batch;
  /// Whether the member takes the branches that are being built.
  Pred isActive;
};

/// The upper half of the whole product.
UInt multiplyHigh(const UInt &a, const UInt &b);

/// Upstream's `math.sqrt` would call libdevice, whose root is approximate.
Float takeExactRoot(const Float &x);

struct Division {
  UInt quotient, remainder;
};

/// Builds the body of a kernel. Host values come in through `arg`.
class Kernel : public Builder {
public:
  const Chip &getChip() const { return host.chip; }

  /// A host scalar: a constant if it is known, else a parameter.
  template <typename T>
  T arg(const T &hostValue) {
    return T(*this, import(hostValue.materialize(host, getI64Type())));
  }
  /// A host size that fits 32 bits.
  UInt arg32(const Int &hostValue) {
    return arg(UInt(host.i64(0).like(hostValue).to(32)));
  }
  Pred flag(const Pred &hostValue) { return arg32(hostValue.to<Int>(64)) != 0; }
  /// A memref that the kernel only reads. Null gives a null buffer.
  Buffer input(Value memref) { return importBuffer(memref, /*written=*/false); }
  Buffer output(Value memref) { return importBuffer(memref, /*written=*/true); }

  /// A new array in shared memory, aligned to 16 bytes.
  Buffer shared(Type element, int count);
  /// The bytes that the launch asked for.
  Buffer dynamicShared();
  /// The same, aligned to the 1024 bytes after which a swizzle repeats.
  Buffer swizzledShared();

  UInt thread() const { return threadIndex; }
  UInt lane() const { return threadIndex & (kWarpSize - 1); }
  UInt warp() const { return threadIndex / kWarpSize; }
  UInt threads() const { return threadCount; }
  /// The block's number in the whole launch, in 64 bits.
  UInt block() const { return blockIndex; }
  /// The warp's number in the whole launch, in 64 bits.
  UInt globalWarp() const;

  /// The thread's number in the whole launch, in 64 bits.
  Int globalThread() const {
    return Int(block() * threads().to(64) + thread().to(64));
  }
  /// Divides 64 bits by a host value, without PTX's slow `div`. A divisor of 0
  /// counts as 1.
  Division divide(const UInt &x, const Int &hostDivisor);
  /// A shorter way for 32 bits, where `x` times the divisor is below 2^31.
  Division divideSmall(const UInt &x, const Int &hostDivisor);

  /// The number of the highest bit that is set in `word`, which has one.
  UInt findHighestBit(const UInt &word);

  /// Runs `body` for `i` in `[0, count)`, dealt out to the block's threads.
  void strided(const UInt &count, function_ref<void(UInt)> body);

  /// For long code in a loop that rarely repeats. LLVM would compute all that
  /// follows from `thread` before the loop, and keep it in registers
  /// throughout.
  void withoutHoisting(function_ref<void()> body);

  void barrier();
  /// A barrier that tells whether `condition` holds in any thread of the block.
  Pred barrierAny(const Pred &condition);
  /// Orders this thread's accesses with its atomics, for the whole chip.
  void fence();
  void syncWarp() { syncLanes(u32(-1)); }
  /// The same among the lanes whose bits are set, which all name the same.
  void syncLanes(const UInt &members);
  /// Starts to copy one unit from global to shared memory. Where `isReal` is
  /// false, nothing is read and zeros arrive.
  void copyAsync(const Buffer &to, const Buffer &from, const Pred &isReal);
  /// Asks for aligned units of 16 bytes in the L2 cache. It needs sm_90.
  void prefetch(const Buffer &first, int bytes);
  /// Ends a group of this thread's copies, which may be empty.
  void commitCopies();
  /// Ends a group, and waits for all but the last `spared` groups.
  void awaitCopies(int spared = 0);
  void clusterArrive();
  void clusterWait();
  /// `buffer` as it lies in another block of the cluster.
  Buffer inBlock(const Buffer &buffer, const UInt &rank);

  /// Reports fault number `kind` of the op, if `broken`.
  void reportFault(const Pred &broken, int kind, const Int &position,
                   const Int &value);

  /// The same for a fused fault.
  void reportFault(Operation *fused, const Int &position, const Int &value);

  /// Row number `row` of `memref`, whose buffer is `start`. Rows lie along the
  /// last dimension, and `memref` may be a strided view.
  Buffer locateRow(const Buffer &start, Value memref, const Int &row) {
    return start + getRowStart(memref, row);
  }
  /// The elements of the buffer before that row.
  Int getRowStart(Value memref, const Int &row);
  Host &getHost() const { return host; }

private:
  friend class Host;
  friend class TensorMap;

  Kernel(Host &host, gpu::GPUFuncOp function, const Launch &shape,
         const Int &firstBlock);

  /// Makes the finished kernel the same under any C++ compiler's operand order.
  void normalize();
  void recordFault(const Int &site, const Int &position, const Int &value);
  Value import(Value hostValue);
  Value addParameter(Value hostValue);
  Buffer importBuffer(Value memref, bool written);
  Buffer importConstant(Operation *getGlobal, Type element);
  Buffer getGlobal(StringRef name, Space space, Type element, int64_t count,
                   Attribute initial, bool isExternal);

  Host &host;
  gpu::GPUFuncOp function;
  SmallVector<Value> operands;
  DenseMap<Value, Value> parameters;
  DenseMap<int64_t, Value> siteParameters;
  UInt threadIndex, threadCount, blockIndex;
  int staticSharedBytes = 0;
};

} // namespace mlir::pluck::kernels

#endif // PLUCK_LIB_KERNELS_LAUNCH_KERNEL_H
