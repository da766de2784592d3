//===- Source.cpp - The generated source file -----------------------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// In order: the tables of this program, the runtime, the functions that EmitC
// prints, and the public functions, which check their pointers and call those.
//
//===----------------------------------------------------------------------===//

#include "Conversion/HostToEmitC/CText.h"
#include "Dialect/Pluck/IR/Internal/Elements.h"
#include "Dialect/Pluck/IR/Internal/HostOps.h"
#include "Target/C/Interface.h"
#include "Target/Chip.h"
#include "mlir/Target/Cpp/CppEmitter.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Base64.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace mlir::pluck;
using llvm::formatv;

static constexpr const char *kCommonRuntime =
#include "RuntimeCommon.inc"
    ;
static constexpr const char *kConstantsRuntime =
#include "RuntimeConstants.inc"
    ;
static constexpr const char *kWeightsRuntime =
#include "RuntimeWeights.inc"
    ;
static constexpr const char *kCPURuntime =
#include "RuntimeCPU.inc"
    ;
static constexpr const char *kCUDARuntime =
#include "RuntimeCUDA.inc"
    ;
static constexpr const char *kTensorMapsRuntime =
#include "RuntimeTensorMaps.inc"
    ;

static constexpr const char *kGroupsRuntime =
#include "RuntimeGroups.inc"
    ;
static constexpr const char *kMPIRuntime =
#include "RuntimeMPI.inc"
    ;
static constexpr const char *kNCCLRuntime =
#include "RuntimeNCCL.inc"
    ;

/// Emits nothing for a program without sharded functions.
static void emitCollectives(raw_ostream &os, const CInterface &interface,
                            const CSourceParts &parts) {
  int64_t ranks = 0;
  for (const CEntry &entry : interface.entries)
    ranks = std::max(ranks,
                     entry.sharded ? llvm::product_of(entry.sharded->grid) : 0);
  if (ranks == 0)
    return;
  os << "enum { pluck_most_ranks = " << ranks
     << " };\n\n/* Each member's rank, less that of the group's first. */\n"
     << "static const struct {\n  int size, members[pluck_most_ranks];\n} "
        "pluck_groups[] = {\n";
  for (ArrayRef<int64_t> members : parts.groups)
    os << "    {" << members.size() << ", {" << llvm::interleaved(members)
       << "}},\n";
  os << "    {0, {0}},\n};\n\n"
     << kGroupsRuntime << '\n'
     << (interface.program.isForCPU() ? kMPIRuntime : kNCCLRuntime) << '\n';
}

/// What a partitioned function takes after its own arguments.
static SmallVector<std::string> getShardArguments(const CEntry &entry,
                                                  StringRef rank) {
  SmallVector<std::string> arguments;
  for (const CParameter &argument : entry.arguments)
    llvm::append_range(arguments, argument.getSplitSizeNames());
  if (entry.sharded)
    arguments.push_back(rank.str());
  return arguments;
}

static void emitFaultSites(raw_ostream &os, ArrayRef<FaultSite> sites) {
  os << "static const struct {\n  const char *location, *op, *operand, *rule;\n"
        "  bool is_float;\n} pluck_sites[] = {\n    {\"\", \"\", \"\", \"\", "
        "false},\n";
  for (const auto &[origin, location, isFloat] : sites) {
    os << "    {" << quoteForC(describeLocation(location));
    for (StringRef field : {origin.op, origin.operand, origin.rule})
      os << ", " << quoteForC(field);
    os << (isFloat ? ", true},\n" : ", false},\n");
  }
  os << "};\n\n";
}

/// Words keep the alignment that the driver needs.
static void emitFatbin(raw_ostream &os, std::string bytes) {
  bytes.resize(llvm::alignTo(bytes.size(), 8));
  os << "/* A fat binary: the target's machine code, and the PTX for other "
        "chips. */\n"
        "static const uint64_t pluck_code[] = {";
  for (size_t i = 0; i < bytes.size(); i += 8)
    os << (i % 64 ? "" : "\n")
       << llvm::format_hex(llvm::support::endian::read64le(&bytes[i]), 0)
       << ',';
  os << "\n};\n\n";
}

static void emitKernels(raw_ostream &os, const CSourceParts &parts) {
  os << "enum { pluck_has_fault_record = " << parts.hasFaultRecord << " };\n\n"
     << "static const struct {\n  const char *name;\n  int shared_bytes;\n"
        "} pluck_kernels[] = {\n";
  for (const auto &[name, bytes] : parts.kernels)
    os << "    {" << quoteForC(name) << ", " << bytes << "},\n";
  os << "    {NULL, 0},\n};\n\n";
  if (!parts.fatbin.empty())
    return emitFatbin(os, parts.fatbin);
  os << "static const char pluck_code[] =";
  for (StringRef line : llvm::split(parts.ptx, '\n'))
    os << "\n    " << quoteForC(line.str() + "\n");
  os << ";\n\n";
}

/// C has no literal for bytes, and Base64 is the text that its compilers read
/// fastest.
static void emitConstants(raw_ostream &os, StringRef bytes) {
  constexpr size_t kLineBytes = 3000;
  os.reserveExtraSpace(bytes.size() / 8 * 11 + (1 << 24));
  os << "static const size_t pluck_constants_bytes = " << bytes.size()
     << ";\nstatic const char *const pluck_constants_text[] = {\n";
  for (size_t i = 0; i < bytes.size(); i += kLineBytes)
    os << "    \"" << llvm::encodeBase64(bytes.substr(i, kLineBytes))
       << "\",\n";
  os << "    NULL,\n};\n\n" << kConstantsRuntime << '\n';
}

namespace {
/// The arguments of an entry's compiled body, with their C types.
struct BodyCall {
  void add(StringRef type, const Twine &value) {
    types.push_back(type.str());
    values.push_back(value.str());
  }

  /// A GPU's body takes an address and the dynamic sizes. The CPU's takes
  /// LLVM's descriptor: two pointers, an offset, the sizes and the strides.
  void addMemRef(StringRef pointer, ArrayRef<std::string> sizes,
                 ArrayRef<std::string> dynamicSizes) {
    if (!isForCPU) {
      add("int64_t", "(int64_t)(uintptr_t)" + pointer);
      for (const std::string &size : dynamicSizes)
        add("int64_t", size);
      return;
    }
    add("const void *", pointer);
    add("const void *", pointer);
    add("int64_t", "0");
    for (const std::string &size : sizes)
      add("int64_t", size);
    for (size_t i = 1; i <= sizes.size(); ++i)
      add("int64_t",
          i == sizes.size()
              ? "1"
              : "(int64_t)" + llvm::join(sizes.drop_front(i), " * "));
  }

  bool isForCPU;
  SmallVector<std::string> types, values;
};
} // namespace

static BodyCall getBodyCall(const CEntry &entry, bool isForCPU) {
  BodyCall call = {isForCPU};
  if (!isForCPU)
    call.add("pluck_call *", "&pluck_state");
  std::vector<CParameter> parameters = entry.getParameters();
  auto add = [&](const CParameter &parameter) {
    if (parameter.getTensorType())
      call.addMemRef(parameter.name, parameter.getLocalSizes(false),
                     parameter.getLocalSizes(true));
    else
      call.add(getCType(parameter.type), parameter.name);
  };
  llvm::for_each(entry.arguments, add);
  for (const std::string &argument : getShardArguments(entry, "pluck_rank"))
    call.add("int64_t", argument);
  llvm::for_each(llvm::drop_begin(parameters, entry.arguments.size()), add);
  std::string bytes = "(int64_t)workspace_bytes";
  call.addMemRef("workspace", bytes, bytes);
  return call;
}

/// Emits the start of both public functions, and gives the results' size names.
static SmallVector<std::string>
emitPlanCall(raw_ostream &os, const CEntry &entry, size_t number) {
  SmallVector<std::string> arguments, resultSizes;
  for (const CParameter &argument : entry.arguments) {
    if (!argument.getTensorType())
      arguments.push_back(argument.name);
    llvm::append_range(arguments, argument.getLocalSizes(true));
  }
  llvm::append_range(arguments, getShardArguments(entry, "0"));
  arguments.push_back("pluck_sizes");
  for (const CParameter &result : entry.results)
    llvm::append_range(resultSizes, result.getSizeNames());
  // The plan gives the blocks' sizes, then the whole sizes of those that are
  // split, then the workspace.
  std::string moves;
  size_t next = resultSizes.size();
  for (const CParameter &result : entry.results)
    for (const std::string &name : result.getSplitSizeNames())
      moves +=
          formatv("  pluck_sizes[{0}] = pluck_sizes[{1}];\n",
                  llvm::find(resultSizes, name) - resultSizes.begin(), next++);
  if (!moves.empty())
    moves += formatv("  pluck_sizes[{0}] = pluck_sizes[{1}];\n",
                     resultSizes.size(), next);
  os << " {\n  int64_t pluck_sizes[" << next + 1 << "];\n"
     << formatCall("  if (pluck_plan_" + Twine(number), arguments)
     << ")\n    return PLUCK_BAD_ARGUMENT;\n"
     << moves;
  return resultSizes;
}

static void emitPlan(raw_ostream &os, const CEntry &entry, size_t number) {
  os << '\n' << entry.getPlanSignature();
  size_t count = emitPlanCall(os, entry, number).size();
  os << "  pluck_give_plan(pluck_sizes, " << count
     << ", result_dims, workspace_bytes);\n  return PLUCK_OK;\n}\n";
}

static void emitEntry(raw_ostream &os, const CInterface &interface,
                      size_t number) {
  bool isForCPU = interface.program.isForCPU();
  const CEntry &entry = interface.entries[number];
  BodyCall call = getBodyCall(entry, isForCPU);
  std::string body = isForCPU ? getCPUEntrySymbol(interface, number)
                              : "pluck_run_" + std::to_string(number);
  if (isForCPU)
    os << '\n' << formatCall("void " + body, call.types) << ";\n";

  os << '\n' << entry.getSignature();
  SmallVector<std::string> resultSizes = emitPlanCall(os, entry, number);
  for (auto [i, name] : llvm::enumerate(resultSizes))
    os << formatv("  const int64_t {0} = pluck_sizes[{1}];\n", name, i);
  for (const CParameter &result : entry.results)
    for (const std::string &name : result.getSizeNames())
      if (result.inPlaceWith)
        os << "  (void)" << name << ";\n";
  for (const CParameter &tensor : entry.getParameters()) {
    if (!tensor.getTensorType())
      continue;
    SmallVector<std::string> isEmpty = {"false"};
    for (const std::string &size : tensor.getLocalSizes(false))
      isEmpty.push_back(size + " == 0");
    os << formatv(
        "  if (pluck_bad_pointer({0}, \"{0}\", {1}, {2}))\n"
        "    return PLUCK_BAD_ARGUMENT;\n",
        tensor.name,
        llvm::divideCeil(tensor.getTensorType().getElementTypeBitWidth(), 8U),
        llvm::join(ArrayRef(isEmpty).drop_front(isEmpty.size() > 1), " || "));
  }
  os << formatv("  if (pluck_bad_workspace(workspace, workspace_bytes, "
                "pluck_sizes[{0}]))\n"
                "    return PLUCK_BAD_ARGUMENT;\n",
                resultSizes.size());
  if (interface.program.getWeights())
    os << "  const pluck_status pluck_weighed = pluck_check_weights();\n"
          "  if (pluck_weighed != PLUCK_OK)\n    return pluck_weighed;\n";
  if (entry.sharded)
    os << "  int pluck_rank = 0;\n  const pluck_status pluck_joined = "
          "pluck_join(comm, "
       << llvm::product_of(entry.sharded->grid)
       << ", &pluck_rank);\n  if (pluck_joined != PLUCK_OK)\n    return "
          "pluck_joined;\n";
  if (isForCPU)
    os << "  (void)stream;\n";
  else
    os << "  pluck_call pluck_state = {stream, "
       << (entry.sharded ? "comm" : "NULL") << ", PLUCK_OK, false};\n";
  os << formatCall("  " + body, call.values) << ";\n  return "
     << (isForCPU && !entry.sharded ? "PLUCK_OK" : "pluck_state.status")
     << ";\n}\n";
}

FailureOr<std::string> pluck::emitSource(const CInterface &interface,
                                         const CSourceParts &parts) {
  bool isForCPU = interface.program.isForCPU();
  StringRef header = interface.program.getHeader();
  std::string text;
  llvm::raw_string_ostream os(text);
  os << "/* Generated by pluck-compile. Do not edit. */\n\n";
  // An #include has no escapes, so a name that needs them gets the text itself.
  if (!header.empty() && quoteForC(header).size() == header.size() + 2)
    os << "#include \"" << header << "\"\n\n";
  else
    os << emitHeader(interface) << '\n';
  emitFaultSites(os, parts.faultSites);
  if (isForCPU)
    for (StringRef name :
         {StringRef("pluck_report_fault"), StringRef(kCollectiveFunction)})
      os << "#define " << name << ' ' << getCPUCallbackSymbol(interface, name)
         << "\n\n";
  else
    emitKernels(os, parts);
  os << kCommonRuntime << '\n'
     << (isForCPU ? kCPURuntime : kCUDARuntime) << '\n';
  if (!isForCPU && lookupChip(interface.program.getTarget())->hasWarpgroups)
    os << kTensorMapsRuntime << '\n';
  emitCollectives(os, interface, parts);
  if (!parts.constants.empty())
    emitConstants(os, parts.constants);
  if (interface.program.getWeights()) {
    if (isForCPU)
      os << "#define " << kWeightsPool << ' '
         << getCPUCallbackSymbol(interface, kWeightsPool) << '\n';
    os << "static const size_t pluck_weights_bytes = " << parts.weightsBytes
       << ";\n\n"
       << kWeightsRuntime << '\n';
  }
  if (failed(emitc::translateToCpp(parts.hostCode, os)))
    return failure();
  for (auto [number, entry] : llvm::enumerate(interface.entries)) {
    emitPlan(os, entry, number);
    emitEntry(os, interface, number);
  }
  if (interface.program.getWeights())
    os << formatv(
        "\npluck_status {0}_set_weights(const void *file, size_t bytes) {{\n"
        "  return pluck_set_weights(file, bytes);\n}\n",
        interface.prefix);
  os << formatv(
      "\npluck_status {0}_load(void) {{ {1} }\n"
      "\npluck_status {0}_check(void *stream) {{ return "
      "pluck_check(stream); }\n"
      "\nconst char *{0}_error(void) {{ return pluck_message; }\n",
      interface.prefix,
      parts.constants.empty()
          ? "return pluck_load();"
          : "CUdeviceptr address; return pluck_load_constants(&address);");
  return text;
}
