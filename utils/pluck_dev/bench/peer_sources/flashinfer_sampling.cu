// FlashInfer's sampling from logits behind a C function. Its Python functions
// launch the same steps for a k that differs between rows: a mask of all but
// the top k, a softmax, and a draw by rejection.

#include <flashinfer/sampling.cuh>

/// `top_k` may be null. The first MiB of `scratch` must start as zeros, and
/// the rest holds two copies of the logits.
extern "C" int sample(float *logits, float *temperature, int *top_k,
                      float *top_p, int *tokens, int rows, int size,
                      char *scratch) {
  using namespace flashinfer::sampling;
  constexpr size_t kPart = 1 << 20;
  auto *masked = reinterpret_cast<float *>(scratch + 3 * kPart);
  float *probabilities = masked + static_cast<size_t>(rows) * size;
  if (top_k)
    if (int status = RadixTopKMaskLogitsMultiCTA<float, int>(
            logits, masked, top_k, rows, 0, size,
            reinterpret_cast<RadixRowState *>(scratch)))
      return status;
  if (int status =
          OnlineSoftmax(top_k ? masked : logits, probabilities, rows, size,
                        temperature, 1.0F, scratch + kPart, kPart, false))
    return status;
  return TopPSamplingFromProb<float, int>(
      probabilities, tokens, reinterpret_cast<bool *>(scratch + 2 * kPart),
      nullptr, top_p, rows, 0, size, true, nullptr, 1, nullptr, 0);
}
