// RUN: pluck-opt %s --pluck-insert-shape-checks --canonicalize --convert-pluck-to-gpu=allocate=false --pluck-plan-workspace \
// RUN:   --convert-pluck-host-to-emitc | mlir-translate --mlir-to-cpp | FileCheck %s
// RUN: not pluck-opt %s --convert-pluck-host-to-emitc 2>&1 | FileCheck %s --check-prefix=EARLY

// CHECK: static int32_t pluck_plan_0(int64_t {{v[0-9]+}}, int64_t* [[SIZES:v[0-9]+]])
// CHECK: return pluck_refuse("{{.*}}lookup.mlir:{{.*}}", "@f requires dimension 0 of argument 1 to be at least 0
// CHECK: [[SIZES]][1] =
// CHECK: static void pluck_run_0(pluck_call* [[CALL:v[0-9]+]],
// CHECK: pluck_launch([[CALL]], 0,
// EARLY: has no plan; run --pluck-plan-workspace first
func.func @f(%table: tensor<9x4xf32>, %ids: tensor<?xi32>) -> tensor<?x4xf32> {
  %rows = pluck.embedding_lookup %table, %ids : tensor<9x4xf32>, tensor<?xi32> -> tensor<?x4xf32>
  return %rows : tensor<?x4xf32>
}
