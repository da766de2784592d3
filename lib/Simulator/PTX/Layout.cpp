//===- Layout.cpp - An order of blocks that reconverges -------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Bourdoncle's weak topological order: the strongly connected components in
// topological order, each with its header first and the rest ordered likewise.
//
//===----------------------------------------------------------------------===//

#include "Simulator/PTX/Program.h"

#include <algorithm>
#include <set>

namespace ptxsim {

namespace {
struct BasicBlock {
  uint32_t begin = 0, end = 0;
  std::vector<size_t> successors;
  bool fallsThrough = false;
  /// When the search reached it: 0 for not yet, `kPlaced` once it has a place.
  unsigned visit = 0;
};

class Ordering {
public:
  explicit Ordering(std::vector<BasicBlock> &blocks) : blocks(blocks) {}

  /// The reachable blocks, last first.
  std::vector<size_t> run() {
    visit(0);
    return order;
  }

private:
  static constexpr unsigned kPlaced = -1U;

  /// Gives the earliest block on the stack that `block` leads back to.
  unsigned visit(size_t block) {
    stack.push_back(block);
    unsigned head = blocks[block].visit = ++clock;
    bool loops = false;
    for (size_t next : blocks[block].successors) {
      unsigned reached = blocks[next].visit ? blocks[next].visit : visit(next);
      loops |= reached <= head;
      head = std::min(head, reached);
    }
    if (head != blocks[block].visit)
      return head;
    for (; stack.back() != block; stack.pop_back())
      blocks[stack.back()].visit = 0;
    stack.pop_back();
    blocks[block].visit = kPlaced;
    if (loops)
      for (size_t next : blocks[block].successors)
        if (blocks[next].visit == 0)
          visit(next);
    order.push_back(block);
    return kPlaced;
  }

  std::vector<BasicBlock> &blocks;
  std::vector<size_t> stack, order;
  unsigned clock = 0;
};
} // namespace

void layOutForConvergence(std::vector<Instruction> &code) {
  auto endsBlock = [](const Instruction &instruction) {
    return instruction.flow == Flow::Branch || instruction.flow == Flow::Exit;
  };
  std::set<uint32_t> starts = {0};
  for (uint32_t pc = 0; pc < code.size(); ++pc) {
    if (endsBlock(code[pc]))
      starts.insert(pc + 1);
    if (code[pc].flow == Flow::Branch)
      starts.insert(code[pc].target);
  }
  std::vector<BasicBlock> blocks;
  std::vector<size_t> blockAt(code.size());
  for (auto start = starts.begin(); *start < code.size(); ++start) {
    blockAt[*start] = blocks.size();
    blocks.push_back({*start, *std::next(start)});
  }
  for (BasicBlock &block : blocks) {
    const Instruction &last = code[block.end - 1];
    block.fallsThrough = !endsBlock(last) || last.guard != kNoRegister;
    if (last.flow == Flow::Branch)
      block.successors.push_back(blockAt[last.target]);
    if (block.fallsThrough)
      block.successors.push_back(blockAt[block.end]);
  }

  std::vector<size_t> order = Ordering(blocks).run();
  std::vector<Instruction> laidOut;
  std::vector<uint32_t> newStart(code.size());
  for (size_t i = order.size(); i-- > 0;) {
    const BasicBlock &block = blocks[order[i]];
    newStart[block.begin] = laidOut.size();
    laidOut.insert(laidOut.end(), code.begin() + block.begin,
                   code.begin() + block.end);
    if (block.fallsThrough && (i == 0 || order[i - 1] != order[i] + 1))
      laidOut.push_back(
          {.flow = Flow::Branch, .isCounted = false, .target = block.end});
  }
  for (Instruction &instruction : laidOut)
    if (instruction.flow == Flow::Branch)
      instruction.target = newStart[instruction.target];
  code = std::move(laidOut);
}

} // namespace ptxsim
