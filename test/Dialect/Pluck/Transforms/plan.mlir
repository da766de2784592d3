// One chain of two ops, after each pass on the way to a plan.
// RUN: pluck-opt %s --pluck-insert-shape-checks --canonicalize | FileCheck %s --check-prefix=CHECKS
// RUN: pluck-opt %s --pluck-number-fault-sites --pluck-form-dispatches | pluck-opt | FileCheck %s --check-prefix=DISPATCH
// RUN: pluck-opt %s --pluck-form-dispatches --pluck-bufferize --canonicalize | FileCheck %s --check-prefix=BUFFERS
// RUN: pluck-opt %s --pluck-bufferize --canonicalize | FileCheck %s --check-prefix=DIRECT
// RUN: pluck-opt %s --pluck-insert-shape-checks --pluck-form-dispatches --pluck-bufferize --canonicalize \
// RUN:   --pluck-plan-workspace | FileCheck %s --check-prefix=PLAN

// CHECKS: pluck.require {{.*}} "@f requires dimension 0 of argument 0 to be at least 0
// CHECKS: pluck.require {{.*}} requires k to be at most {1} (dimension 0 of scores), but found {0} (C2)
// CHECKS: pluck.top_k

// DISPATCH: pluck.fault_sites = [{location = {{.*}}, op = "pluck.embedding_lookup", operand = "ids"
// DISPATCH: pluck.dispatch "pluck.top_k" {{.*}} -> tensor<?xf32>, tensor<?xi32>
// DISPATCH: pluck.dispatch "pluck.embedding_lookup" {{.*}} {pluck.fault_site = 1 : i64}

// BUFFERS: func.func @f({{.*}} %[[OUT:[a-z0-9]*]]: memref<?x8xf16> {pluck.result = 0 : i64}) -> index
// BUFFERS-COUNT-2: memref.alloc(%arg2)
// BUFFERS: pluck.dispatch "pluck.embedding_lookup" {{.*}} outs(%[[OUT]] :
// BUFFERS-NEXT: return %arg2

// DIRECT: pluck.dispatch "pluck.top_k" {{.*}} : memref<?xf32>, memref<?xi32>)
// DIRECT: pluck.dispatch "pluck.embedding_lookup" {{.*}} : memref<?x8xf16>)

// PLAN: func.func @f_plan({{.*}} %arg2: index) -> (index, index) attributes {pluck.plan_of = "f"}
// PLAN: pluck.require
// PLAN-NOT: pluck.dispatch
// PLAN: func.func @f({{.*}} %[[WORKSPACE:[a-z0-9]*]]: memref<?xi8>) {
// PLAN-NOT: pluck.require
// PLAN-COUNT-2: memref.view %[[WORKSPACE]]
func.func @f(%x: tensor<?xf32>, %table: tensor<?x8xf16>, %k: index) -> tensor<?x8xf16> {
  %v, %i = pluck.top_k %x k(%k) : tensor<?xf32> -> tensor<?xf32>, tensor<?xi32>
  %rows = pluck.embedding_lookup %table, %i : tensor<?x8xf16>, tensor<?xi32> -> tensor<?x8xf16>
  return %rows : tensor<?x8xf16>
}
