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
#include "Target/C/Interface.h"
#include "mlir/Target/Cpp/CppEmitter.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::pluck;
using llvm::formatv;

static constexpr const char *kCommonRuntime =
#include "RuntimeCommon.inc"
    ;
static constexpr const char *kCPURuntime =
#include "RuntimeCPU.inc"
    ;
static constexpr const char *kCUDARuntime =
#include "RuntimeCUDA.inc"
    ;

static void emitFaultSites(raw_ostream &os, ArrayAttr sites) {
  os << "static const struct {\n  const char *location, *op, *operand, *rule;\n"
        "} pluck_sites[] = {\n    {\"\", \"\", \"\", \"\"},\n";
  for (auto site : sites.getAsRange<DictionaryAttr>()) {
    os << "    {"
       << quoteForC(describeLocation(site.getAs<LocationAttr>("location")));
    for (StringRef field : {"op", "operand", "rule"})
      os << ", " << quoteForC(site.getAs<StringAttr>(field));
    os << "},\n";
  }
  os << "};\n\n";
}

static void emitKernels(raw_ostream &os, const CSourceParts &parts) {
  os << "enum { pluck_has_fault_record = " << parts.hasFaultRecord << " };\n\n"
     << "static const struct {\n  const char *name;\n  int shared_bytes;\n"
        "} pluck_kernels[] = {\n";
  for (const auto &[name, bytes] : parts.kernels)
    os << "    {" << quoteForC(name) << ", " << bytes << "},\n";
  os << "    {NULL, 0},\n};\n\nstatic const char pluck_ptx[] =";
  for (StringRef line : llvm::split(parts.ptx, '\n'))
    os << "\n    " << quoteForC(line.str() + "\n");
  os << ";\n\n";
}

/// Every size of a tensor, as C.
static SmallVector<std::string> getSizes(const CParameter &tensor) {
  SmallVector<std::string> names = tensor.getSizeNames();
  auto *name = names.begin();
  return llvm::map_to_vector(
      tensor.getTensorType().getShape(), [&](int64_t size) {
        return ShapedType::isDynamic(size) ? *name++ : std::to_string(size);
      });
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
  for (const CParameter &parameter : entry.getParameters()) {
    if (parameter.getTensorType())
      call.addMemRef(parameter.name, getSizes(parameter),
                     parameter.getSizeNames());
    else
      call.add(getCType(parameter.type), parameter.name);
  }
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
    llvm::append_range(arguments, argument.getSizeNames());
  }
  arguments.push_back("pluck_sizes");
  for (const CParameter &result : entry.results)
    llvm::append_range(resultSizes, result.getSizeNames());
  os << " {\n  int64_t pluck_sizes[" << resultSizes.size() + 1 << "];\n"
     << formatCall("  if (pluck_plan_" + Twine(number), arguments)
     << ")\n    return PLUCK_BAD_ARGUMENT;\n";
  return resultSizes;
}

static void emitPlan(raw_ostream &os, const CEntry &entry, size_t number) {
  os << '\n' << entry.getPlanSignature();
  size_t count = emitPlanCall(os, entry, number).size();
  os << "  pluck_give_plan(pluck_sizes, " << count
     << ", result_dims, workspace_bytes);\n  return PLUCK_OK;\n}\n";
}

static void emitEntry(raw_ostream &os, const CInterface &interface,
                      size_t number, bool isForCPU) {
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
    for (const std::string &size : getSizes(tensor))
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
  if (isForCPU)
    os << "  (void)stream;\n";
  else
    os << "  pluck_call pluck_state = {stream, PLUCK_OK, false};\n";
  os << formatCall("  " + body, call.values) << ";\n  return "
     << (isForCPU ? "PLUCK_OK" : "pluck_state.status") << ";\n}\n";
}

FailureOr<std::string> pluck::emitSource(const CInterface &interface,
                                         const CSourceParts &parts) {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << "/* Generated by pluck-compile. Do not edit. */\n\n";
  // An #include has no escapes, so a name that needs them gets the text itself.
  if (!parts.headerName.empty() &&
      quoteForC(parts.headerName).size() == parts.headerName.size() + 2)
    os << "#include \"" << parts.headerName << "\"\n\n";
  else
    os << emitHeader(interface, parts.isForCPU) << '\n';
  emitFaultSites(os, parts.faultSites);
  if (parts.isForCPU)
    os << "#define pluck_report_fault " << getCPUFaultSymbol(interface)
       << "\n\n";
  else
    emitKernels(os, parts);
  os << kCommonRuntime << '\n'
     << (parts.isForCPU ? kCPURuntime : kCUDARuntime) << '\n';
  if (failed(emitc::translateToCpp(parts.hostCode, os)))
    return failure();
  for (auto [number, entry] : llvm::enumerate(interface.entries)) {
    emitPlan(os, entry, number);
    emitEntry(os, interface, number, parts.isForCPU);
  }
  os << formatv("\npluck_status {0}_load(void) {{ return pluck_load(); }\n"
                "\npluck_status {0}_check(void *stream) {{ return "
                "pluck_check(stream); }\n"
                "\nconst char *{0}_error(void) {{ return pluck_message; }\n",
                interface.prefix);
  return text;
}
