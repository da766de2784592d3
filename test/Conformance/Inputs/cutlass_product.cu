// CUTLASS's own product for Hopper: a warpgroup that feeds shared memory by TMA,
// and two that multiply. A is [m, k] and B is [n, k], in bf16.

#include "cutlass/cutlass.h"
#include "cutlass/epilogue/collective/collective_builder.hpp"
#include "cutlass/epilogue/collective/default_epilogue.hpp"
#include "cutlass/gemm/collective/collective_builder.hpp"
#include "cutlass/gemm/device/gemm_universal_adapter.h"
#include "cutlass/gemm/kernel/gemm_universal.hpp"

using cute::_1;
using cute::_128;
using cute::_64;
using Element = cutlass::bfloat16_t;
using Rows = cutlass::layout::RowMajor;
using Columns = cutlass::layout::ColumnMajor;
using Tile = cute::Shape<_128, _128, _64>;
using Cluster = cute::Shape<_1, _1, _1>;
using Arch = cutlass::arch::Sm90;
using Unit = cutlass::arch::OpClassTensorOp;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Arch, Unit, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto,
    float, float, void, Rows, 8, Element, Rows, 8,
    cutlass::epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;
using MainLoop = cutlass::gemm::collective::CollectiveBuilder<
    Arch, Unit, Element, Rows, 8, Element, Columns, 8, float, Tile, Cluster,
    cutlass::gemm::collective::StageCount<3>,
    cutlass::gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;
using Product = cutlass::gemm::device::GemmUniversalAdapter<
    cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, MainLoop,
                                         Epilogue>>;

extern "C" int multiply(const Element *a, const Element *b, Element *c, int m,
                        int n, int k) {
  auto rowsOf = [](int64_t width) {
    return cute::make_stride(width, _1(), int64_t{0});
  };
  Product::Arguments arguments = {cutlass::gemm::GemmUniversalMode::kGemm,
                                  {m, n, k},
                                  {a, rowsOf(k), b, rowsOf(k)},
                                  {{}, nullptr, rowsOf(n), c, rowsOf(n)}};
  // With fewer blocks than tiles, a block takes several.
  arguments.hw_info.sm_count = 2;
  return static_cast<int>(Product().run(arguments));
}
