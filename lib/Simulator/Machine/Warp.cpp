//===- Warp.cpp - Running a warp ------------------------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Lanes that branch apart become separate paths. The path that is furthest
// behind runs, and paths that meet at an instruction merge.
//
//===----------------------------------------------------------------------===//

#include "Simulator/Machine/Machine.h"

#include <functional>

namespace ptxsim {

using Special = std::function<uint64_t(const Warp &, unsigned)>;

static std::map<std::string, Special> makeSpecials() {
  auto constant = [](auto get) -> Special {
    return [=](const Warp &warp, unsigned) {
      return get(*warp.launch, *warp.block);
    };
  };
  std::map<std::string, Special> specials = {
      {"%laneid", [](const Warp &, unsigned lane) { return lane; }},
      // No time passes, so a wait that gives up after a while never does.
      {"%globaltimer", [](const Warp &, unsigned) { return 0; }},
      {"%warpid", [](const Warp &warp, unsigned) { return warp.number; }},
      {"%lanemask_eq", [](const Warp &, unsigned lane) { return 1U << lane; }},
      {"%lanemask_lt",
       [](const Warp &, unsigned lane) { return (1U << lane) - 1; }},
      {"%lanemask_le",
       [](const Warp &, unsigned lane) { return (2U << lane) - 1; }},
      {"%lanemask_ge",
       [](const Warp &, unsigned lane) { return kAllLanes << lane; }},
      {"%lanemask_gt", [](const Warp &, unsigned lane) { return ~1U << lane; }},
      {"%cluster_ctarank",
       constant([](auto &, auto &block) { return block.rank; })},
      {"%cluster_nctarank", constant([](auto &launch, auto &) {
         return getVolume(launch.cluster);
       })},
      {"%dynamic_smem_size", constant([](auto &launch, auto &) {
         return launch.dynamicSharedBytes;
       })}};
  for (int i = 0; i < 3; ++i) {
    std::string axis = {'.', "xyz"[i]};
    specials["%tid" + axis] = [i](const Warp &warp, unsigned lane) {
      const Dim3 &size = warp.launch->block;
      unsigned below = i == 0 ? 1 : i == 1 ? size[0] : size[0] * size[1];
      return (warp.number * kLanes + lane) / below % size[i];
    };
    specials["%ntid" + axis] =
        constant([i](auto &launch, auto &) { return launch.block[i]; });
    specials["%ctaid" + axis] =
        constant([i](auto &, auto &block) { return block.index[i]; });
    specials["%nctaid" + axis] =
        constant([i](auto &launch, auto &) { return launch.grid[i]; });
    specials["%cluster_nctaid" + axis] =
        constant([i](auto &launch, auto &) { return launch.cluster[i]; });
    specials["%cluster_ctaid" + axis] =
        constant([i](auto &launch, auto &block) {
          return block.index[i] % launch.cluster[i];
        });
    specials["%clusterid" + axis] = constant([i](auto &launch, auto &block) {
      return block.index[i] / launch.cluster[i];
    });
    specials["%nclusterid" + axis] = constant([i](auto &launch, auto &) {
      return launch.grid[i] / launch.cluster[i];
    });
  }
  return specials;
}

static const std::map<std::string, Special> &getSpecials() {
  static const std::map<std::string, Special> specials = makeSpecials();
  return specials;
}

bool isSpecialRegister(const std::string &name) {
  return getSpecials().contains(name);
}

Warp::Warp(Launch &launch, unsigned number)
    : launch(&launch), number(number), rows(launch.program->registerCount),
      poison(launch.program->registerCount),
      local(kLanes * launch.program->localBytes), localWritten(local.size()),
      laneSyncedAt(launch.sanitizes ? kLanes : 0) {
  uint64_t threads = getVolume(launch.block) - uint64_t(number) * kLanes;
  existing = threads >= kLanes ? kAllLanes : (Mask(1) << threads) - 1;
  for (auto [value, row] : launch.program->numbers)
    rows[row].fill(value);
}

void Warp::start(Block &newBlock) {
  block = &newBlock;
  alive = existing;
  paths = {{0, existing}};
  for (const auto &[name, row] : launch->program->specials) {
    const Special &special = getSpecials().at(name);
    for (unsigned lane = 0; lane < kLanes; ++lane)
      rows[row][lane] = special(*this, lane);
  }
  if (!poisonOrigin.empty())
    std::ranges::fill(poison, 0);
  poisonOrigin.clear();
  fillWithPoison(local.data(), local.size());
  std::ranges::fill(localWritten, 0);
  pendingCopies.clear();
  polls = {};
  timeline.reset(launch->program->registerCount);
  clusterWaits = arrivedLanes = 0;
  asyncClock = {};
  products = {};
  if (launch->program->isAsynchronous && launch->sanitizes)
    products.uses.resize(rows.size());
  committedStores = registers = 0;
}

void Warp::fail(unsigned lane, const Instruction &instruction, CUresult code,
                const std::string &message) const {
  throw Error(code,
              concat("kernel ", launch->program->function->name, ", block ",
                     block->number, ", thread ", number * kLanes + lane,
                     ", PTX line ", instruction.line, " (",
                     instruction.opcode ? *instruction.opcode : "",
                     "): ", message));
}

void Warp::notePoison(std::string origin) { poisonOrigin = std::move(origin); }

void Warp::requireDefined(const Instruction &instruction, Register source,
                          Mask lanes, const char *use) const {
  if (Mask poisoned = poison[source] & lanes) [[unlikely]]
    fail(std::countr_zero(poisoned), instruction, CUDA_ERROR_LAUNCH_FAILED,
         concat("uses an undefined value as ", use, "; most recently, ",
                poisonOrigin));
}

void Warp::notePoll(const Instruction &instruction, uint64_t digest) {
  digest = digest * 31 + instruction.line;
  isSpinning =
      std::exchange(polls[instruction.line % polls.size()], digest) == digest;
  block->acquiredAt = ++launch->clock;
}

/// Merges and gives the ready path that is furthest behind, and where it will
/// meet the next.
Path *Warp::choosePath(uint32_t &meetsAt) {
  std::erase_if(paths, [](const Path &path) { return path.lanes == 0; });
  Path *chosen = nullptr;
  for (Path &path : paths)
    if (path.state == Path::Ready && (!chosen || path.pc < chosen->pc))
      chosen = &path;
  meetsAt = UINT32_MAX;
  for (Path &path : paths) {
    if (!chosen || &path == chosen || path.state > Path::AtCollective)
      continue;
    if (path.pc == chosen->pc)
      chosen->lanes |= std::exchange(path.lanes, 0);
    else if (path.pc > chosen->pc)
      meetsAt = std::min(meetsAt, path.pc);
  }
  return chosen;
}

void Warp::execute(const Instruction &instruction, Mask active) {
  if (!poisonOrigin.empty() && !instruction.tracksPoison) [[unlikely]] {
    Mask poisoned = 0;
    for (unsigned i = 0; i < instruction.sourceCount; ++i)
      poisoned |= poison[instruction.sources[i]] & active;
    if (poisoned && instruction.flow == Flow::Collective)
      poisoned = kAllLanes;
    for (unsigned i = 0; i < instruction.resultCount; ++i)
      setPoison(instruction.results[i], active, poisoned);
  }
  if (!products.uses.empty() && instruction.sums.empty()) [[unlikely]]
    checkProductUses(*this, instruction, active);
  instruction.run(*this, instruction, active);
}

/// Gives whether all named lanes were there. Lanes with different masks form
/// separate collectives.
bool Warp::runCollective(const Instruction &instruction, Path &path,
                         Mask active) {
  auto getNamed = [&](const Instruction &at, unsigned lane) {
    Mask named = at.variant == kWholeWarp
                     ? kAllLanes
                     : rows[at.sources[at.sourceCount - 1]][lane];
    return named & (launch->sanitizes ? existing : alive);
  };
  Mask present = active;
  if (instruction.flow == Flow::SyncWarp)
    for (const Path &other : paths)
      if (other.state == Path::AtCollective &&
          launch->program->code[other.pc].flow == Flow::SyncWarp)
        present |= other.lanes;
  for (Mask rest = active; rest;) {
    unsigned lane = std::countr_zero(rest);
    Mask named = getNamed(instruction, lane);
    if (!(named >> lane & 1))
      fail(lane, instruction, CUDA_ERROR_ILLEGAL_INSTRUCTION,
           "the thread is not in its own mask");
    if (named & ~present)
      return false;
    rest &= ~named;
  }
  for (Mask rest = active; rest;) {
    Mask named = getNamed(instruction, std::countr_zero(rest));
    execute(instruction, named);
    rest &= ~named;
    for (Path &other : paths)
      if (&other != &path && other.state == Path::AtCollective && other.lanes &&
          !(other.lanes & ~named))
        other = {other.pc + 1, other.lanes};
  }
  return true;
}

/// Runs `path` until it waits, splits, or may have met another.
void Warp::runPath(Path &path, uint32_t meetsAt, int64_t &budget) {
  const Instruction *code = launch->program->code.data();
  uint64_t *profile =
      launch->profile.empty() ? nullptr : launch->profile.data();
  bool isAlone = paths.size() == 1;
  for (; path.pc < meetsAt; ++path.pc) {
    const Instruction &instruction = code[path.pc];
    Mask active = path.lanes;
    if (instruction.guard != kNoRegister) {
      requireDefined(instruction, instruction.guard, active, "a condition");
      active &= instruction.isGuardNegated ? ~getTruth(instruction.guard)
                                           : getTruth(instruction.guard);
    }
    budget -= instruction.isCounted;
    timeline.issue(instruction);
    if (profile)
      profile[path.pc] += instruction.isCounted;
    if (!active)
      continue;
    if (instruction.flow == Flow::Next) [[likely]] {
      execute(instruction, active);
      continue;
    }

    Path skipping = {path.pc + 1, path.lanes & ~active};
    path.lanes = active;
    switch (instruction.flow) {
    case Flow::Branch:
      path.pc = instruction.target;
      break;
    case Flow::Exit:
      path.lanes = 0;
      noteExit(*this, active);
      if (block->aliveThreads == 0 && !products.uses.empty())
        checkCopiesEnded(*this, instruction, active);
      break;
    case Flow::Await:
      execute(instruction, active);
      if (std::exchange(isBlocked, false))
        path.state = Path::Awaiting;
      else
        ++path.pc;
      break;
    case Flow::Poll:
      execute(instruction, active);
      path = {path.pc + 1, active,
              std::exchange(isSpinning, false) ? Path::Spinning : Path::Ready};
      break;
    case Flow::Barrier:
    case Flow::ClusterWait:
      path.state = instruction.flow == Flow::Barrier ? Path::AtBarrier
                                                     : Path::AtClusterWait;
      instruction.run(*this, instruction, active);
      break;
    default:
      if (runCollective(instruction, path, active))
        ++path.pc;
      else
        path.state = Path::AtCollective;
    }
    if (skipping.lanes)
      paths.push_back(skipping);
    if (skipping.lanes || !isAlone || !path.lanes ||
        path.state != Path::Ready || budget <= 0)
      return;
    --path.pc;
  }
}

Warp::Stop Warp::run(int64_t budget) {
  int64_t left = budget;
  uint32_t meetsAt = 0;
  while (Path *path = left > 0 ? choosePath(meetsAt) : nullptr)
    runPath(*path, meetsAt, left);
  std::erase_if(paths, [](const Path &path) { return path.lanes == 0; });
  block->instructions += budget - left;
  Stop stop = Stop::Waiting;
  for (Path &path : paths)
    if (path.state == Path::Spinning) {
      path.state = Path::Ready;
      stop = Stop::Spinning;
    }
  return left <= 0 ? Stop::OutOfTime : stop;
}

} // namespace ptxsim
