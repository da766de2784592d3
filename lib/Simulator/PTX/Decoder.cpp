//===- Decoder.cpp - Names to registers, opcodes to handlers --------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Simulator/Instructions/Instructions.h"

#include <bit>
#include <deque>
#include <optional>
#include <set>

namespace ptxsim {

static size_t place(size_t &used, const Declaration &declaration) {
  size_t offset = (used + declaration.alignment - 1) / declaration.alignment *
                  declaration.alignment;
  used = offset + declaration.bytes;
  return offset;
}

namespace {
struct Symbol {
  Space space;
  /// A register, or an address in its space.
  uint64_t value;
  /// A shared variable gets its place when it is first used.
  const Declaration *unplaced = nullptr;
};

struct Names {
  Names *parent = nullptr;
  std::map<std::string, Symbol> symbols;
  std::set<std::string> families;
  /// Indices into `Decoder::labels`.
  std::map<std::string, uint32_t> labels;
};

class Decoder {
public:
  Decoder(const Module &module, const std::map<std::string, uint64_t> &globals);
  Program decode(const Function &kernel);

private:
  void declare(Names &names, const Declaration &declaration);
  Symbol *find(Names &names, const std::string &name);
  Register getNumber(uint64_t value);
  Register getRegister(Names &names, const Term &term,
                       Instruction &instruction);
  uint32_t addLabel();
  void addScope(const Scope &scope, Names &parent,
                std::optional<uint32_t> returnLabel);
  void addOperation(const Operation &operation, Names &names,
                    std::optional<uint32_t> returnLabel);
  bool addOperands(const Operation &operation, const Opcode &opcode,
                   Names &names, Instruction &instruction);
  bool inlineCall(const Operation &operation, Names &names,
                  Instruction instruction);

  const Module &module;
  Program program;
  Names moduleNames;
  std::vector<uint32_t> labels;
  std::set<const Function *> callers;
  std::map<const Declaration *, uint64_t> sharedPlaces;
  /// Rows that hold the start of dynamic shared memory plus a number.
  std::map<int64_t, Register> dynamicShared;
  size_t dynamicAlignment = 1;
};
} // namespace

Decoder::Decoder(const Module &module,
                 const std::map<std::string, uint64_t> &globals)
    : module(module) {
  for (const Declaration &variable : module.variables)
    if (variable.space == Space::Global)
      moduleNames.symbols[variable.name] = {Space::Global,
                                            globals.at(variable.name)};
    else
      declare(moduleNames, variable);
}

void Decoder::declare(Names &names, const Declaration &declaration) {
  // As ptxas does, whether or not this kernel uses it.
  if (declaration.space == Space::Shared && declaration.isUnsized)
    dynamicAlignment = std::max(dynamicAlignment, declaration.alignment);
  if (declaration.isFamily)
    names.families.insert(declaration.name);
  else if (declaration.space == Space::Register)
    names.symbols[declaration.name] = {Space::Register,
                                       program.registerCount++};
  else if (declaration.space == Space::Shared)
    names.symbols[declaration.name] = {Space::Shared, 0, &declaration};
  else // The parameters of calls live in local memory too.
    names.symbols[declaration.name] = {Space::Local,
                                       place(program.localBytes, declaration)};
}

Symbol *Decoder::find(Names &names, const std::string &name) {
  std::string family = name.substr(0, name.find_last_not_of("0123456789") + 1);
  for (Names *scope = &names; scope; scope = scope->parent) {
    if (auto found = scope->symbols.find(name); found != scope->symbols.end())
      return &found->second;
    if (scope->families.contains(family))
      return &(
          scope->symbols[name] = {Space::Register, program.registerCount++});
  }
  return nullptr;
}

template <typename Key>
static Register intern(std::map<Key, Register> &rows, const Key &key,
                       Program &program) {
  auto [entry, isNew] = rows.try_emplace(key, program.registerCount);
  program.registerCount += isNew;
  return entry->second;
}

Register Decoder::getNumber(uint64_t value) {
  return intern(program.numbers, value, program);
}

Register Decoder::getRegister(Names &names, const Term &term,
                              Instruction &instruction) {
  if (term.name.empty()) {
    bool narrows = term.floatBits == 64 && instruction.type.bits == 32;
    return getNumber(narrows ? std::bit_cast<uint32_t>(static_cast<float>(
                                   std::bit_cast<double>(term.number)))
                             : term.number);
  }
  if (term.name == "_")
    return kNoRegister;
  if (term.name == "WARP_SZ")
    return getNumber(kLanes);
  Symbol *symbol = find(names, term.name);
  if (!symbol && isSpecialRegister(term.name))
    return intern(program.specials, term.name, program);
  if (!symbol)
    throw Error(CUDA_ERROR_INVALID_PTX,
                concat("PTX line ", instruction.line, ": '", term.name,
                       "' is not known"));
  if (symbol->space == Space::Register)
    return symbol->value;
  if (const Declaration *shared = symbol->unplaced) {
    if (shared->isUnsized)
      return intern(dynamicShared, term.number, program);
    if (!sharedPlaces.contains(shared))
      sharedPlaces[shared] = place(program.staticSharedBytes, *shared);
    symbol->value = sharedPlaces[shared];
  }
  return getNumber(symbol->value + term.number);
}

uint32_t Decoder::addLabel() {
  labels.push_back(0);
  return labels.size() - 1;
}

bool Decoder::addOperands(const Operation &operation, const Opcode &opcode,
                          Names &names, Instruction &instruction) {
  size_t addresses = 0;
  for (const Operand &operand : operation.operands) {
    bool isResult = &operand == operation.operands.data() &&
                    !operand.isAddress && opcode.hasResult();
    bool startsAddress = operand.isAddress;
    for (Term term : operand.terms) {
      if (isResult && opcode.is("wgmma")) {
        instruction.sums.push_back(getRegister(names, term, instruction));
        continue;
      }
      if (instruction.resultCount + size_t(isResult) >
              instruction.results.size() ||
          instruction.sourceCount == instruction.sources.size() ||
          (startsAddress && addresses == instruction.offsets.size()))
        return false;
      if (startsAddress && !term.name.empty()) {
        instruction.offsets[addresses] = std::exchange(term.number, 0);
        // A variable's name says which space it is in.
        if (Symbol *symbol = find(names, term.name);
            symbol && symbol->space != Space::Register)
          instruction.space = symbol->space;
      }
      addresses += std::exchange(startsAddress, false);
      Register row = getRegister(names, term, instruction);
      if (isResult) {
        instruction.results[instruction.resultCount++] = row;
      } else {
        instruction.negated |= term.isNegated << instruction.sourceCount;
        instruction.sources[instruction.sourceCount++] = row;
      }
    }
  }
  return true;
}

/// The callee's parameters become other names for the caller's.
bool Decoder::inlineCall(const Operation &operation, Names &names,
                         Instruction instruction) {
  std::deque<Operand> operands(operation.operands.begin(),
                               operation.operands.end());
  if (operands.empty() || !operands.front().isList)
    operands.emplace_front();
  operands.resize(3);
  auto callee = module.functions.find(
      operands[1].terms.empty() ? "" : operands[1].terms[0].name);
  if (callee == module.functions.end() || callers.contains(&callee->second))
    return false;
  Names inner = {&moduleNames};
  auto bind = [&](const std::vector<Declaration> &formals,
                  const Operand &actuals) {
    for (size_t i = 0; i < formals.size(); ++i) {
      Symbol *actual = i < actuals.terms.size()
                           ? find(names, actuals.terms[i].name)
                           : nullptr;
      if (!actual)
        return false;
      inner.symbols[formals[i].name] = *actual;
    }
    return true;
  };
  if (!bind(callee->second.results, operands[0]) ||
      !bind(callee->second.parameters, operands[2]))
    return false;

  // The call itself becomes a jump past the body, for the lanes that its guard
  // omits.
  uint32_t after = addLabel();
  instruction.flow = Flow::Branch;
  instruction.target = after;
  instruction.isGuardNegated ^= true;
  if (instruction.guard != kNoRegister)
    program.code.push_back(instruction);
  callers.insert(&callee->second);
  addScope(callee->second.body, inner, after);
  callers.erase(&callee->second);
  labels[after] = program.code.size();
  return true;
}

void Decoder::addOperation(const Operation &operation, Names &names,
                           std::optional<uint32_t> returnLabel) {
  Opcode opcode(operation.opcode);
  Instruction instruction;
  instruction.line = operation.line;
  instruction.opcode = &operation.opcode;
  opcode.takeCommonModifiers(instruction);
  program.isAsynchronous |=
      opcode.is("wgmma") || opcode.is("mbarrier") || opcode.has("bulk_group");
  if (!operation.guard.name.empty()) {
    instruction.guard = getRegister(names, operation.guard, instruction);
    instruction.isGuardNegated = operation.guard.isNegated;
  }

  if (opcode.is("bra")) {
    const std::string &label = operation.operands.at(0).terms.at(0).name;
    Names *scope = &names;
    while (scope && !scope->labels.contains(label))
      scope = scope->parent;
    if (!scope)
      throw Error(CUDA_ERROR_INVALID_PTX,
                  concat("PTX line ", operation.line, ": '", label,
                         "' is not a label"));
    instruction.flow = Flow::Branch;
    instruction.target = scope->labels[label];
  } else if (opcode.is("ret") || opcode.is("exit")) {
    instruction.flow =
        opcode.is("ret") && returnLabel ? Flow::Branch : Flow::Exit;
    instruction.target = returnLabel.value_or(0);
  } else if (opcode.is("call")) {
    if (inlineCall(operation, names, instruction))
      return;
    instruction.run = runUnknown;
  } else if (addOperands(operation, opcode, names, instruction)) {
    chooseHandler(opcode, instruction);
  } else {
    instruction.run = runUnknown;
  }
  program.code.push_back(instruction);
}

void Decoder::addScope(const Scope &scope, Names &parent,
                       std::optional<uint32_t> returnLabel) {
  Names names = {&parent};
  for (const Statement &statement : scope.statements)
    if (const auto *label = std::get_if<Label>(&statement))
      names.labels[label->name] = addLabel();
  for (const Statement &statement : scope.statements) {
    if (const auto *label = std::get_if<Label>(&statement))
      labels[names.labels[label->name]] = program.code.size();
    else if (const auto *declaration = std::get_if<Declaration>(&statement))
      declare(names, *declaration);
    else if (const auto *operation = std::get_if<Operation>(&statement))
      addOperation(*operation, names, returnLabel);
    else
      addScope(std::get<Scope>(statement), names, returnLabel);
  }
}

Program Decoder::decode(const Function &kernel) {
  program.function = &kernel;
  Names names = {&moduleNames};
  for (const Declaration &parameter : kernel.parameters) {
    size_t offset = place(program.parameterBytes, parameter);
    program.parameters.push_back({offset, parameter.bytes});
    names.symbols[parameter.name] = {Space::Param, offset};
  }
  addScope(kernel.body, names, std::nullopt);
  program.code.push_back({.flow = Flow::Exit, .isCounted = false});
  for (Instruction &instruction : program.code) {
    assignCosts(instruction);
    if (instruction.flow == Flow::Branch)
      instruction.target = labels[instruction.target];
  }

  // Only now is it known where dynamic shared memory starts.
  size_t start =
      place(program.staticSharedBytes, {.alignment = dynamicAlignment});
  for (auto [offset, row] : dynamicShared) {
    Register number = getNumber(start + offset);
    for (Instruction &instruction : program.code)
      std::ranges::replace(instruction.sources, row, number);
  }
  layOutForConvergence(program.code);
  return std::move(program);
}

Program decode(const Module &module, const Function &kernel,
               const std::map<std::string, uint64_t> &globals) {
  return Decoder(module, globals).decode(kernel);
}

} // namespace ptxsim
