//===- Warpgroup.cpp - wgmma and setmaxnreg -------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Four warps multiply 64 rows together. Each computes its own 16 when it issues
// the instruction, in the layout of `mma`. A group of products ends only once
// all four have committed it.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Instructions.h"
#include <numeric>

namespace ptxsim {

static constexpr unsigned kGroupWarps = 4, kDepth = 16;

namespace {
/// A matrix in shared memory, as a descriptor gives it. Its *lines* are the
/// rows of A, or the columns of B.
struct Descriptor {
  explicit Descriptor(uint64_t bits)
      : start((bits & 0x3fff) << 4), leading((bits >> 16 & 0x3fff) << 4),
        stride((bits >> 32 & 0x3fff) << 4),
        swizzleBytes(bits >> 62 ? 256 >> (bits >> 62) : 0),
        baseOffset(bits >> 49 & 7) {}

  /// The address of 8 depths of a line, or if it is transposed, of 8 lines at
  /// a depth.
  uint32_t locate(unsigned line, unsigned depth, bool isTransposed) const {
    unsigned row = isTransposed ? depth : line;
    unsigned inRow = 2 * (isTransposed ? line : depth);
    return swizzle(start + row / 8 * stride + row % 8 * swizzleBytes +
                       inRow / swizzleBytes * leading + inRow % swizzleBytes,
                   swizzleBytes);
  }

  uint32_t start, leading, stride, swizzleBytes, baseOffset;
};

/// One warp's part of a `wgmma.mma_async`. Its sources are A, B, whether to add
/// to the sums, the signs of A and B, and whether each matrix in shared memory
/// is transposed.
class Product {
public:
  Product(Warp &warp, const Instruction &instruction)
      : warp(warp), instruction(instruction), kind(instruction.type.kind),
        firstOfB(instruction.sourceCount == 9 ? 4 : 1),
        columns(2 * instruction.sums.size()) {}
  void run();

private:
  uint64_t getUniform(unsigned source) const;
  /// 8 lines, by their depth.
  using Lines = double[kDepth][8];
  void load(const Descriptor &matrix, bool isTransposed, unsigned firstLine,
            Lines &lines);
  Descriptor describe(unsigned source, bool isTransposed, unsigned lines) const;
  void loadA(double (&a)[16][kDepth]);
  void claimRegisters() const;

  Warp &warp;
  const Instruction &instruction;
  Type::Kind kind;
  unsigned firstOfB, columns;
  bool isDefined = true;
};
} // namespace

uint64_t Product::getUniform(unsigned source) const {
  Register row = instruction.sources[source];
  warp.requireDefined(instruction, row, kAllLanes, "a descriptor");
  if (std::ranges::count(warp.rows[row], warp.rows[row][0]) != kLanes)
    warp.fail(0, instruction, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "its lanes do not agree on an operand");
  return warp.rows[row][0];
}

Descriptor Product::describe(unsigned source, bool isTransposed,
                             unsigned lines) const {
  Descriptor matrix(getUniform(source));
  if (!matrix.swizzleBytes || matrix.baseOffset)
    warp.fail(0, instruction, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "the simulator knows only descriptors with a swizzle and without "
              "a base offset");
  if (warp.launch->sanitizes)
    warp.launch->layouts.insert(concat(
        source ? "B" : "A", isTransposed ? " transposed" : "", ", swizzle ",
        matrix.swizzleBytes, ", stride ", matrix.stride,
        isTransposed && 2 * lines > matrix.swizzleBytes ? ", in panels" : ""));
  return matrix;
}

void Product::load(const Descriptor &matrix, bool isTransposed,
                   unsigned firstLine, Lines &lines) {
  AgentAccess access = {warp,
                        0,
                        instruction,
                        {Agent::kFirstWarpgroup + warp.number / kGroupWarps,
                         warp.products.committed + 1}};
  for (unsigned unit = 0; unit < kDepth; ++unit) {
    unsigned line = isTransposed ? 0 : unit / 2;
    unsigned depth = isTransposed ? unit : unit % 2 * 8;
    uint16_t bits[8];
    isDefined &=
        access.read(matrix.locate(firstLine + line, depth, isTransposed), bits);
    for (unsigned i = 0; i < 8; ++i)
      (isTransposed ? lines[depth][i] : lines[depth + i][line]) =
          decodeFactor(bits[i], kind);
  }
}

void Product::loadA(double (&a)[16][kDepth]) {
  double sign = static_cast<int32_t>(getUniform(firstOfB + 2)) *
                static_cast<int32_t>(getUniform(firstOfB + 3));
  if (firstOfB > 1) {
    for (unsigned i = 0; i < 4; ++i) {
      isDefined &= !warp.poison[instruction.sources[i]];
      for (unsigned at = 0; at < 2 * kLanes; ++at)
        a[at / 8 + i % 2 * 8][at % 8 + i / 2 * 8] =
            sign * decodeFactor(warp.rows[instruction.sources[i]][at / 2] >>
                                    at % 2 * 16,
                                kind);
    }
    return;
  }
  bool isTransposed = getUniform(firstOfB + 4);
  Descriptor matrix = describe(0, isTransposed, 16 * kGroupWarps);
  for (unsigned first : {0, 8}) {
    Lines lines;
    load(matrix, isTransposed, warp.number % kGroupWarps * 16 + first, lines);
    for (unsigned row = 0; row < 8; ++row)
      for (unsigned depth = 0; depth < kDepth; ++depth)
        a[first + row][depth] = sign * lines[depth][row];
  }
}

void Product::claimRegisters() const {
  Products &products = warp.products;
  auto claim = [&](Register row, bool isSum) {
    ProductUse &use = products.uses[row];
    if (products.fences < std::max(use.neededFence, Time{1}))
      warp.fail(0, instruction, CUDA_ERROR_LAUNCH_FAILED,
                "missing wgmma.fence since its registers were written");
    if (use.group > products.awaited && use.isSum != isSum)
      warp.fail(0, instruction, CUDA_ERROR_LAUNCH_FAILED,
                "uses a register of a product that it has not waited for");
    use = {products.committed + 1, isSum};
  };
  for (unsigned i = 0; firstOfB > 1 && i < firstOfB; ++i)
    claim(instruction.sources[i], /*isSum=*/false);
  for (Register row : instruction.sums)
    claim(row, /*isSum=*/true);
}

void Product::run() {
  if (!warp.products.uses.empty())
    claimRegisters();
  Counters &counters = warp.launch->counters;
  ++counters.mmaInstructions;
  ++counters.wgmmaInstructions;
  // A tensor core takes 4 cycles for 8 columns.
  counters.tensorSlots += columns / 2;
  warp.products.end =
      std::max(warp.products.end, warp.timeline.getNow()) + columns / 2;

  double a[16][kDepth];
  loadA(a);
  bool adds = warp.getTruth(instruction, firstOfB + 1);
  bool isTransposed = getUniform(instruction.sourceCount - 1);
  Descriptor matrix = describe(firstOfB, isTransposed, columns);
  for (unsigned first = 0; first < columns; first += 8) {
    Lines b;
    load(matrix, isTransposed, first, b);
    for (unsigned row = 0; row < 16; ++row) {
      auto at = [&](unsigned column) -> uint64_t & {
        return warp.rows[instruction.sums[first / 2 + row / 8 * 2 + column % 2]]
                        [row % 8 * 4 + column / 2];
      };
      double sums[8];
      for (unsigned i = 0; i < 8; ++i)
        sums[i] = adds ? fromRow<float>(at(i)) : 0;
      addProducts(sums, a[row], b, kDepth, 25, /*truncates=*/true);
      for (unsigned i = 0; i < 8; ++i)
        at(i) = toRow(static_cast<float>(sums[i]));
    }
  }
  for (Register row : instruction.sums)
    warp.poison[row] = !isDefined ? kAllLanes : adds ? warp.poison[row] : 0;
}

static std::span<Warp> getWarpgroup(Warp &warp, const Instruction &instruction,
                                    Mask lanes) {
  size_t first = size_t{warp.number} / kGroupWarps * kGroupWarps;
  if (lanes != kAllLanes || first + kGroupWarps > warp.block->warps.size())
    warp.fail(std::countr_zero(lanes), instruction,
              CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "requires all 128 threads of a warpgroup");
  return std::span(warp.block->warps).subspan(first, kGroupWarps);
}

static void commitProducts(Warp &warp, const Instruction &, Mask) {
  ++warp.products.committed;
  warp.products.groupEnds.push_back(warp.products.end);
  wake(*warp.block);
}

static void awaitProducts(Warp &warp, const Instruction &instruction,
                          Mask lanes) {
  Products &products = warp.products;
  Time spared = warp.rows[instruction.sources[0]][0];
  Time wanted = products.committed - std::min(spared, products.committed);
  warp.isBlocked = std::ranges::any_of(
      getWarpgroup(warp, instruction, lanes),
      [&](const Warp &other) { return other.products.committed < wanted; });
  for (; !warp.isBlocked && products.awaited < wanted; ++products.awaited) {
    warp.timeline.waitUntil(products.groupEnds.front() + kSharedCycles);
    products.groupEnds.pop_front();
    Time &ended =
        warp.asyncClock
            .ended[Agent::kFirstWarpgroup + warp.number / kGroupWarps];
    ended = std::max(ended, products.awaited + 1);
  }
}

/// ptxas gives a kernel that has `setmaxnreg` all that its directives allow.
static int getFirstRegisters(const Function &kernel) {
  auto get = [&](const char *name, unsigned otherwise) {
    auto found = kernel.directives.find(name);
    return found == kernel.directives.end()
               ? otherwise
               : std::accumulate(found->second.begin(), found->second.end(), 1U,
                                 std::multiplies());
  };
  unsigned threads =
      get(".maxntid", get(".reqntid", 1024)) * get(".minnctapersm", 1);
  return static_cast<int>(
      get(".maxnreg", std::min(65536 / threads / 8 * 8, 255U)));
}

/// A warp that asks for more registers waits until others have given them up.
static void runSetRegisters(Warp &warp, const Instruction &instruction,
                            Mask lanes) {
  getWarpgroup(warp, instruction, lanes);
  if (!warp.registers)
    warp.registers = getFirstRegisters(*warp.launch->program->function);
  auto wanted = static_cast<int>(warp.rows[instruction.sources[0]][0]);
  int more = wanted - warp.registers;
  if (wanted % 8 || wanted < 24 || wanted > 256 ||
      (instruction.variant ? more < 0 : more > 0))
    warp.fail(
        0, instruction, CUDA_ERROR_ILLEGAL_INSTRUCTION,
        concat("cannot go from ", warp.registers, " registers to ", wanted));
  warp.isBlocked = more > warp.block->spareRegisters;
  if (warp.isBlocked)
    return;
  warp.block->spareRegisters -= more;
  warp.registers = wanted;
  if (more < 0)
    wake(*warp.block);
}

Handler decodeWarpgroup(Opcode &opcode, Instruction &instruction) {
  if (!opcode.take("sync") || !opcode.take("aligned"))
    return nullptr;
  instruction.flow = Flow::Await;
  if (opcode.is("setmaxnreg")) {
    std::optional<uint8_t> kind = opcode.takeOneOf({"dec", "inc"});
    instruction.variant = kind.value_or(0);
    return kind ? runSetRegisters : nullptr;
  }
  if (!opcode.is("wgmma"))
    return nullptr;
  if (opcode.take("wait_group"))
    return awaitProducts;
  instruction.flow = Flow::Collective;
  instruction.variant = kWholeWarp;
  if (opcode.take("commit_group"))
    return commitProducts;
  if (opcode.take("fence"))
    return
        [](Warp &warp, const Instruction &, Mask) { ++warp.products.fences; };
  if (!opcode.take("mma_async") || instruction.sums.size() % 4 ||
      !opcode.take(concat("m64n", 2 * instruction.sums.size(), "k16")) ||
      instruction.firstType.bits != 32 || !instruction.type.isFloat() ||
      instruction.type.bits != 16 ||
      (instruction.sourceCount != 7 && instruction.sourceCount != 9))
    return nullptr;
  instruction.tracksPoison = true;
  return [](Warp &warp, const Instruction &self, Mask lanes) {
    getWarpgroup(warp, self, lanes);
    Product(warp, self).run();
  };
}

} // namespace ptxsim
