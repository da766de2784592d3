//===- Native.cpp - pluck._native: calls of generated code ----------------===//
//
// Part of Pluck, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// It knows nothing of MLIR: pluck-compile runs as a process of its own, so
// Pluck's LLVM never meets another package's.
//
//===----------------------------------------------------------------------===//

#include "Devices.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <memory>
#include <numeric>
#include <set>

namespace nb = nanobind;
using namespace pluck::python;
using Array = nb::ndarray<nb::ro>;
using Shape = std::vector<int64_t>;

void pluck::python::raise(int status, const std::string &message) {
  nb::module_::import_("pluck._errors").attr("raise_status")(status, message);
  std::abort();
}

static Array toArray(nb::handle tensor) {
  Array array;
  if (nb::try_cast(tensor, array, /*convert=*/false))
    return array;
  // Its own library can say best what is wrong with it.
  if (nb::hasattr(tensor, "__dlpack__"))
    tensor.attr("__dlpack__")();
  throw nb::type_error((std::string("cannot read this ") +
                        nb::inst_name(tensor).c_str() + " through DLPack")
                           .c_str());
}

/// -1 for the CPU.
static int getGPU(const Array &array) {
  int type = array.device_type();
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value)
    return -1;
  if (type != nb::device::cuda::value &&
      type != nb::device::cuda_managed::value)
    raise(kBadArgument, "requires tensors on the CPU or an NVIDIA GPU");
  return array.device_id();
}

static bool isDense(const Array &array) {
  int64_t stride = 1;
  for (size_t i = array.ndim(); i-- > 0; stride *= array.shape_ptr()[i])
    if (array.shape(i) != 1 && array.stride(i) != stride)
      return array.size() == 0;
  return true;
}

static bool hasDenseRows(const Array &array) {
  size_t last = array.ndim() - 1;
  return array.shape(last) == 1 || array.stride(last) == 1;
}

/// Whether two dense tensors have a byte in common.
static bool overlap(const Array &a, const Array &b) {
  auto begin = [](const Array &x) {
    return reinterpret_cast<uintptr_t>(x.data());
  };
  return isDense(a) && isDense(b) &&
         std::max(begin(a), begin(b)) <
             std::min(begin(a) + a.nbytes(), begin(b) + b.nbytes());
}

static nb::tuple toTuple(const int64_t *numbers, size_t count) {
  nb::list list;
  for (size_t i = 0; i < count; ++i)
    list.append(numbers[i]);
  return nb::tuple(list);
}

namespace {
/// A file from `pluck-compile --python-module`. It is never unloaded.
struct Library {
  explicit Library(const std::string &path)
      : handle(dlopen(path.c_str(), RTLD_NOW)) {
    if (!handle)
      raise(kDeviceError,
            std::string("cannot load the generated code: ") + dlerror());
    if (auto *hook = find<decltype(&runTeam)>("pluck_run_team"))
      *hook = runTeam;
    check = find<int(void *)>("p_check");
    error = find<const char *()>("p_error");
  }
  template <typename T>
  T *find(const std::string &name) const {
    return reinterpret_cast<T *>(dlsym(handle, name.c_str()));
  }
  void require(int status) const {
    if (status != 0)
      raise(status, error());
  }
  /// Reports a fault from any GPU that it has ever used, since a captured graph
  /// runs its kernels again without a call.
  void checkGPUs() const {
    for (int gpu : usedGPUs) {
      DeviceScope scope(gpu);
      scope.synchronize();
      require(check(nullptr));
    }
  }

  void *handle;
  int (*check)(void *);
  const char *(*error)();
  std::set<int> usedGPUs;
};

/// An argument or a result. `kind` is a `pluck._arrays.Kind`, and None for a
/// scalar.
struct Parameter {
  Parameter(const std::string &element, size_t bytes, Shape shape, int inPlace,
            const nb::object &kind, bool isView)
      : element(element), name(element.c_str()), bytes(bytes),
        shape(std::move(shape)), inPlace(inPlace), isView(isView) {
    if (kind.is_none())
      return;
    toDLPack = kind.attr("export");
    copy = kind.attr("copy");
    allocate = kind.attr("allocate");
    findAddress = kind.attr("find_address");
  }
  Array view(nb::handle tensor) const { return toArray(toDLPack(tensor)); }

  std::string element;
  nb::str name;
  size_t bytes;
  /// -1 where it is dynamic.
  Shape shape;
  /// The result that an argument is too, or the argument that a result is.
  /// Otherwise -1.
  int inPlace;
  /// Whether the function takes the tensor where it lies: as the stretch of
  /// memory that it spans, its offset there, its sizes and its other strides.
  bool isView;
  nb::object toDLPack, copy, allocate, findAddress;
};

/// The arguments of a C function, each by its address.
struct Frame {
  explicit Frame(size_t capacity) {
    values.reserve(capacity);
    addresses.reserve(capacity);
  }
  void add(uint64_t bits) { addresses.push_back(&values.emplace_back(bits)); }
  void add(const void *pointer) { add(reinterpret_cast<uintptr_t>(pointer)); }

  std::vector<uint64_t> values;
  std::vector<void *> addresses;
};

/// An entry of a library, for certain kinds of tensor on one device.
class Function {
public:
  Function(Library &library, int number, int gpu,
           std::vector<Parameter> arguments, std::vector<Parameter> results)
      : library(library), gpu(gpu), arguments(std::move(arguments)),
        results(std::move(results)),
        plan(library.find<int(void **)>("pluck_thunk_plan" +
                                        std::to_string(number))),
        run(library.find<int(void **)>("pluck_thunk_call" +
                                       std::to_string(number))) {}

  /// New tensors are on the device of `like`. With `waits`, the call ends
  /// before this returns.
  nb::list call(const nb::list &values, nb::handle like, uintptr_t stream,
                bool waits) const;

private:
  Array import(size_t number, nb::handle tensor) const;
  std::vector<Array> importAll(const nb::list &values) const;
  void *getWorkspace(size_t bytes, nb::handle like, Array &onGPU,
                     std::unique_ptr<Memory> &onCPU) const;

  Library &library;
  int gpu;
  std::vector<Parameter> arguments, results;
  int (*plan)(void **), (*run)(void **);
};
} // namespace

[[noreturn]] static void refuse(size_t argument, const std::string &rule) {
  raise(kBadArgument,
        "requires argument " + std::to_string(argument) + " to " + rule);
}

/// The bits of a scalar, which the machine keeps with the lowest first.
static int64_t readScalar(const Parameter &parameter, size_t number,
                          nb::handle value) {
  int64_t bits = 0;
  if (double real = 0; parameter.element[0] == 'f') {
    if (!nb::try_cast(value, real))
      refuse(number, "be a number");
    auto single = static_cast<float>(real);
    std::memcpy(&bits,
                parameter.bytes == 4 ? static_cast<void *>(&single) : &real,
                parameter.bytes);
    return bits;
  }
  nb::object integer = nb::steal(PyNumber_Index(value.ptr()));
  PyErr_Clear();
  int64_t limit =
      parameter.element == "i1" ? 1 : INT64_MAX >> (64 - 8 * parameter.bytes);
  if (!integer.is_valid() || !nb::try_cast(integer, bits) || bits > limit ||
      bits < (limit == 1 ? 0 : -limit - 1))
    refuse(number, "be an integer that fits " + parameter.element);
  return bits;
}

Array Function::import(size_t number, nb::handle tensor) const {
  const Parameter &parameter = arguments[number];
  Array array = parameter.view(tensor);
  if (nb::ndarray<> writable;
      parameter.inPlace >= 0 &&
      (!isDense(array) ||
       !nb::try_cast(parameter.toDLPack(tensor), writable, false)))
    refuse(number, "be contiguous and writable, since it is updated in place");
  if (!isDense(array) && !(parameter.isView && hasDenseRows(array)))
    array = parameter.view(parameter.copy(tensor));
  bool fits = array.ndim() == parameter.shape.size() &&
              array.itemsize() == parameter.bytes;
  for (size_t i = 0; fits && i < array.ndim(); ++i)
    fits = parameter.shape[i] < 0 || parameter.shape[i] == array.shape_ptr()[i];
  if (!fits)
    refuse(number,
           std::string("have the shape ") +
               nb::str(toTuple(parameter.shape.data(), parameter.shape.size()))
                   .c_str() +
               ", but found " +
               nb::str(toTuple(array.shape_ptr(), array.ndim())).c_str());
  if (getGPU(array) != gpu)
    refuse(number, "be on the device of the first tensor");
  return array;
}

/// An array for each argument, which is invalid for a scalar. What overlaps an
/// argument that is updated in place is copied, so it keeps its old contents.
std::vector<Array> Function::importAll(const nb::list &values) const {
  std::vector<Array> arrays(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    if (arguments[i].toDLPack.is_valid())
      arrays[i] = import(i, values[i]);
  for (const Parameter &result : results) {
    if (result.inPlace < 0)
      continue;
    size_t written = result.inPlace;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (i == written || !arrays[i].is_valid() ||
          !overlap(arrays[i], arrays[written]))
        continue;
      if (arguments[i].inPlace >= 0)
        refuse(i, "have no memory in common with argument " +
                      std::to_string(written) +
                      ", since both are updated in place");
      arrays[i] = import(i, arguments[i].copy(values[i]));
    }
  }
  return arrays;
}

/// A dimension of one element gets the stride 0, so that it cannot make the
/// rows seem misaligned.
static void addView(const Array &array, Frame &sizes, Frame &frame) {
  Shape strides(array.ndim());
  int64_t below = 0, above = 0;
  for (size_t i = 0; i < array.ndim() && array.size() > 0; ++i) {
    strides[i] = array.shape(i) == 1 ? 0 : array.stride(i);
    (strides[i] < 0 ? below : above) +=
        (array.shape_ptr()[i] - 1) * std::abs(strides[i]);
  }
  frame.add(static_cast<const char *>(array.data()) - below * array.itemsize());
  Shape numbers = {array.size() > 0 ? below + above + 1 : 0, below};
  numbers.insert(numbers.end(), array.shape_ptr(),
                 array.shape_ptr() + array.ndim());
  numbers.insert(numbers.end(), strides.begin(), strides.end() - 1);
  for (int64_t number : numbers) {
    sizes.add(number);
    frame.add(number);
  }
}

/// A thread keeps a modest workspace between calls, since fresh pages are slow.
void *Function::getWorkspace(size_t bytes, nb::handle like, Array &onGPU,
                             std::unique_ptr<Memory> &onCPU) const {
  constexpr size_t kKeptBytes = 64 << 20;
  static thread_local std::unique_ptr<Memory> kept;
  if (bytes == 0)
    return nullptr;
  if (gpu >= 0) {
    onGPU = results.front().view(
        results.front().allocate(nb::make_tuple(bytes), "ui8", like));
    return const_cast<void *>(onGPU.data());
  }
  std::unique_ptr<Memory> &memory = bytes > kKeptBytes ? onCPU : kept;
  if (!memory || memory->bytes < bytes)
    memory = std::make_unique<Memory>(bytes, gpu);
  return memory->data;
}

nb::list Function::call(const nb::list &values, nb::handle like,
                        uintptr_t stream, bool waits) const {
  constexpr size_t kMaxRank = 8;
  size_t capacity = (2 * kMaxRank + 2) * arguments.size() + results.size() + 3;
  Frame sizes(capacity), frame(capacity);
  std::vector<Array> arrays = importAll(values);
  for (size_t i = 0; i < arguments.size(); ++i) {
    auto add = [&](int64_t value) {
      sizes.add(value);
      frame.add(value);
    };
    const Array &array = arrays[i];
    if (!array.is_valid()) {
      add(readScalar(arguments[i], i, values[i]));
      continue;
    }
    if (arguments[i].isView) {
      addView(array, sizes, frame);
      continue;
    }
    frame.add(array.data());
    for (size_t d = 0; d < array.ndim(); ++d)
      if (arguments[i].shape[d] < 0)
        add(array.shape_ptr()[d]);
  }
  Shape dynamic(kMaxRank * results.size());
  size_t bytes = 0;
  sizes.add(dynamic.data());
  sizes.add(&bytes);
  library.require(plan(sizes.addresses.data()));

  nb::list outputs;
  auto next = dynamic.begin();
  for (const Parameter &result : results) {
    Shape shape = result.shape;
    for (int64_t &size : shape)
      size = size < 0 ? *next++ : size;
    nb::object output =
        result.inPlace >= 0
            ? nb::object(values[result.inPlace])
            : result.allocate(toTuple(shape.data(), shape.size()), result.name,
                              like);
    outputs.append(output);
    if (result.inPlace >= 0)
      continue;
    uintptr_t address =
        result.findAddress.is_none()
            ? reinterpret_cast<uintptr_t>(result.view(output).data())
            : nb::cast<uintptr_t>(result.findAddress(output));
    if (gpu < 0)
      preferHugePages(address,
                      std::accumulate(shape.begin(), shape.end(), result.bytes,
                                      std::multiplies<size_t>()));
    frame.add(address);
  }
  Array onGPU;
  std::unique_ptr<Memory> onCPU;
  frame.add(getWorkspace(bytes, like, onGPU, onCPU));
  frame.add(bytes);
  frame.add(stream);

  DeviceScope scope(gpu);
  int status = 0;
  {
    nb::gil_scoped_release release;
    status = run(frame.addresses.data());
  }
  if (gpu >= 0)
    library.usedGPUs.insert(gpu);
  library.require(status == 0 && gpu < 0 ? library.check(nullptr) : status);
  if (waits && gpu >= 0)
    scope.synchronize();
  return outputs;
}

/// DLPack's code and bits of the elements, the shape, and the GPU.
static nb::tuple inspect(nb::handle tensor) {
  Array array = toArray(tensor);
  return nb::make_tuple(array.dtype().code, array.dtype().bits,
                        toTuple(array.shape_ptr(), array.ndim()),
                        getGPU(array));
}

static nb::ndarray<nb::array_api> allocate(const std::vector<size_t> &shape,
                                           uint8_t code, uint8_t bits,
                                           int gpu) {
  size_t bytes = (bits + 7) / 8;
  for (size_t size : shape)
    bytes *= size;
  auto *memory = new Memory(bytes, gpu);
  nb::capsule owner(
      memory, [](void *held) noexcept { delete static_cast<Memory *>(held); });
  return {memory->data,
          shape.size(),
          shape.data(),
          owner,
          nullptr,
          {code, bits, 1},
          gpu < 0 ? nb::device::cpu::value : nb::device::cuda::value,
          std::max(gpu, 0)};
}

NB_MODULE(_native, m) {
  // Loaded programs are meant to last as long as the process.
  nb::set_leak_warnings(false);
  nb::class_<Library>(m, "Library")
      .def(nb::init<const std::string &>())
      .def("describe",
           [](const Library &library) {
             return library.find<const char>("pluck_description");
           })
      .def("check", &Library::checkGPUs);
  nb::class_<Parameter>(m, "Parameter")
      .def(nb::init<const std::string &, size_t, Shape, int, const nb::object &,
                    bool>(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg());
  nb::class_<Function>(m, "Function")
      .def(nb::init<Library &, int, int, std::vector<Parameter>,
                    std::vector<Parameter>>(),
           nb::keep_alive<1, 2>())
      .def("call", &Function::call, nb::arg(), nb::arg().none(), nb::arg(),
           nb::arg());
  m.def("inspect", inspect);
  m.def("overlap", [](nb::handle a, nb::handle b) {
    return overlap(toArray(a), toArray(b));
  });
  m.def("allocate", allocate);
  m.def("capability", getCapability);
  m.def("use_threads_of", useThreadsOf);
  m.def("set_thread_count", setThreadCount);
}
