// nvcc's code for half precision, libdevice and integer intrinsics, against the
// same functions on the host: the toolkit's own host versions, and libm.
// REQUIRES: nvcc
// RUN: %nvcc %s -o %t
// RUN: %t | FileCheck %s
// CHECK: all right

#include "Inputs/Check.cuh"

#include <cfenv>
#include <cmath>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

constexpr int kCount = 2048, kOutputs = 32;

template <typename Function>
__global__ void apply(Function function, const float *x, const float *y,
                      double *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  double results[kOutputs] = {};
  function(x[i], y[i], results);
  for (int j = 0; j < kOutputs; ++j)
    out[i * kOutputs + j] = results[j];
}

template <typename Function>
void compare(const char *name, double tolerance, bool odd) {
  std::vector<float> x = randomValues<float>(kCount, -9, 9),
                     y = randomValues<float>(kCount, 0.1, 9);
  if (odd) {
    for (int i = 0; i < kCount; i += 2)
      x[i] = std::ldexp(x[i], i % 61 - 40);
    float specials[] = {0.0f,     -0.0f,    INFINITY, -INFINITY, NAN,
                        65520.0f, 0x1p-25f, 1e-40f,   2.5f,      3e38f};
    std::copy(std::begin(specials), std::end(specials), x.begin());
  }
  DeviceArray<float> first(x), second(y);
  DeviceArray<double> out(kCount * kOutputs);
  apply<<<kCount / 128, 128>>>(Function(), first.data, second.data, out.data);
  std::vector<double> found = out.read();
  for (int i = 0; i < kCount; ++i) {
    double expected[kOutputs] = {};
    Function()(x[i], y[i], expected);
    for (int j = 0; j < kOutputs; ++j) {
      double a = found[i * kOutputs + j], b = expected[j];
      if (a == b || (a != a && b != b) ||
          std::abs(a - b) <= tolerance * std::abs(b))
        continue;
      std::printf("%s %d of (%a, %a): expected %a, found %a\n", name, j, x[i],
                  y[i], b, a);
      std::exit(1);
    }
  }
}

struct Half {
  __host__ __device__ void operator()(float x, float y, double *out) const {
    __half a = __float2half_rn(x), b = __float2half_rn(y);
    __half2 pair = __hmul2(__floats2half2_rn(x, y), __halves2half2(b, a));
    for (__half value :
         {a, __float2half_rz(x), __float2half_ru(x), __float2half_rd(x),
          __double2half(double(x) * y), __hadd(a, b), __hsub(a, b),
          __hmul(a, b), __hmax(a, b), __hmin_nan(a, b), __hneg(a), __habs(a),
          __low2half(pair), __high2half(pair), __int2half_rn(int(y * 9000))})
      *out++ = __half2float(value);
    *out++ = __hlt(a, b);
    *out++ = __hgeu(a, b);
    *out++ = __hgt2_mask(pair, __halves2half2(a, b));
    *out++ = __half2int_rz(a);
  }
};

struct Brain {
  __host__ __device__ void operator()(float x, float y, double *out) const {
    __nv_bfloat16 a = __float2bfloat16_rn(x), b = __float2bfloat16_rn(y);
    __nv_bfloat162 pair =
        __hadd2(__floats2bfloat162_rn(x, y), __halves2bfloat162(b, b));
    for (__nv_bfloat16 value :
         {a, __float2bfloat16_rz(x), __float2bfloat16_ru(x),
          __float2bfloat16_rd(x), __hadd(a, b), __hmul(a, b), __hmax_nan(a, b),
          __hmin(a, b), __low2bfloat16(pair), __high2bfloat16(pair)})
      *out++ = __bfloat162float(value);
    *out++ = __hle(a, b);
  }
};

template <typename T>
struct Libdevice {
  __host__ __device__ void operator()(T x, T y, double *out) const {
    for (T value : {exp(x),       exp2(x),   expm1(x),    log(y),
                    log2(y),      log1p(y),  sin(x),      cos(x * 100000),
                    tan(x),       tanh(x),   atan2(x, y), pow(y, x),
                    erf(x),       sqrt(y),   cbrt(x),     x / y,
                    fmod(x, y),   rint(x),   floor(x),    ceil(x),
                    trunc(x),     round(x),  hypot(x, y), copysign(y, x),
                    fma(x, y, y), fmin(x, y)})
      *out++ = value;
  }
};

#ifdef __CUDA_ARCH__
#define EITHER(device, host) (device)
#else
#define EITHER(device, host) (host)
template <typename Function>
float rounded(int mode, Function function) {
  std::fesetround(mode);
  volatile float result = function();
  std::fesetround(FE_TONEAREST);
  return result;
}
#endif

struct Rounding {
  __host__ __device__ void operator()(float first, float second,
                                      double *out) const {
    volatile float x = first, y = second;
    *out++ =
        EITHER(__fadd_rz(x, y), rounded(FE_TOWARDZERO, [&] { return x + y; }));
    *out++ = EITHER(__fmul_ru(x, y), rounded(FE_UPWARD, [&] { return x * y; }));
    *out++ =
        EITHER(__fdiv_rd(x, y), rounded(FE_DOWNWARD, [&] { return x / y; }));
    *out++ = EITHER(__fmaf_rz(x, y, y),
                    rounded(FE_TOWARDZERO, [&] { return fmaf(x, y, y); }));
    *out++ = EITHER(__double2float_ru(double(x) / y),
                    (double(float(double(x) / y)) >= double(x) / y || x != x
                         ? float(double(x) / y)
                         : nextafterf(float(double(x) / y), INFINITY)));
    *out++ = EITHER(__float2int_rn(x),
                    x != x ? 0 : fmin(fmax(rint(x), -0x1p31), 0x1p31 - 1));
    *out++ = EITHER(__float2uint_rz(x),
                    x != x ? 0 : fmin(fmax(trunc(x), 0), 0x1p32 - 1));
    *out++ = EITHER(__saturatef(x), x != x ? 0 : fminf(fmaxf(x, 0), 1));
  }
};

struct Integers {
  __host__ __device__ void operator()(float x, float y, double *out) const {
    int a = int(x * 2e8f), s = int(y * 3);
    unsigned u = unsigned(a), v = unsigned(y * 4e8f);
    long long wide = (long long)a * v;
    *out++ = EITHER(__popc(u), __builtin_popcount(u));
    *out++ = EITHER(__clzll(wide | 1), __builtin_clzll(wide | 1));
    *out++ = EITHER(__ffs(a), __builtin_ffs(a));
    *out++ = EITHER(__mulhi(a, int(v)), int((long long)a * int(v) >> 32));
    *out++ =
        EITHER(
            __umul64hi(wide, wide),
            (unsigned long long)((unsigned __int128)(unsigned long long)wide *
                                     (unsigned long long)wide >>
                                 64)) %
        1000003;
    *out++ = EITHER(__funnelshift_r(u, v, s),
                    unsigned(((unsigned long long)v << 32 | u) >> s));
    *out++ = EITHER(__byte_perm(u, v, 0x4123),
                    __builtin_bswap32(u) % (1 << 24) | v << 24);
    *out++ = EITHER(__brev(u) >> 31, u & 1);
    *out++ = a / (s + 1);
    *out++ = a % (s + 1);
    *out++ = wide / (s - 40) % 1000003;
    *out++ = a >> s;
    *out++ = (signed char)(a >> 8) * (short)v;
    *out++ = float(wide);
    *out++ = double((__int128(wide) * wide + a) >> 70);
  }
};

int main() {
  compare<Half>("f16", 0, true);
  compare<Brain>("bf16", 0, true);
  compare<Rounding>("rounding", 0, true);
  compare<Integers>("integers", 0, false);
  compare<Libdevice<float>>("f32", 1e-6, false);
  compare<Libdevice<double>>("f64", 2e-15, false);
  std::puts("all right");
}
