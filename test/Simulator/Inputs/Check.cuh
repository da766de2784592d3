// What the programs that nvcc builds for the simulator share.

#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#define CHECK(condition)                                                       \
  do {                                                                         \
    if (!(condition)) {                                                        \
      std::printf("line %d: %s is false\n", __LINE__, #condition);             \
      std::exit(1);                                                            \
    }                                                                          \
  } while (0)

#define CUDA(call) CHECK((call) == cudaSuccess)

template <typename T>
struct DeviceArray {
  explicit DeviceArray(size_t size) : size(size) {
    CUDA(cudaMalloc(&data, size * sizeof(T)));
  }
  explicit DeviceArray(const std::vector<T> &host) : DeviceArray(host.size()) {
    CUDA(cudaMemcpy(data, host.data(), size * sizeof(T),
                    cudaMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray &) = delete;
  ~DeviceArray() { cudaFree(data); }

  std::vector<T> read() const {
    std::vector<T> host(size);
    CUDA(cudaGetLastError());
    CUDA(cudaMemcpy(host.data(), data, size * sizeof(T),
                    cudaMemcpyDeviceToHost));
    return host;
  }

  T *data = nullptr;
  size_t size;
};

template <typename T>
std::vector<T> randomValues(size_t count, double low, double high) {
  static std::mt19937 engine(1);
  std::uniform_real_distribution<double> distribution(low, high);
  std::vector<T> values(count);
  for (T &value : values)
    value = static_cast<T>(distribution(engine));
  return values;
}
