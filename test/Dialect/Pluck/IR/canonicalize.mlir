// RUN: pluck-opt %s --resolve-ranked-shaped-type-result-dims --loop-invariant-code-motion --canonicalize | FileCheck %s

// CHECK-LABEL: @constants_and_casts
// CHECK-NEXT: pluck.top_k %arg0 k(3) : tensor<2x9xf32> ->
func.func @constants_and_casts(%x: tensor<2x9xf32>) -> tensor<?x?xi32> {
  %k = arith.constant 3 : index
  %hidden = tensor.cast %x : tensor<2x9xf32> to tensor<?x?xf32>
  %v, %i = pluck.top_k %hidden k(%k) : tensor<?x?xf32> -> tensor<?x?xf32>, tensor<?x?xi32>
  return %i : tensor<?x?xi32>
}

// CHECK-LABEL: @fold_would_not_verify
// CHECK: pluck.top_k %arg0 k(%c10)
func.func @fold_would_not_verify(%x: tensor<9xf32>) -> tensor<?xi32> {
  %k = arith.constant 10 : index
  %v, %i = pluck.top_k %x k(%k) : tensor<9xf32> -> tensor<?xf32>, tensor<?xi32>
  return %i : tensor<?xi32>
}

// CHECK-LABEL: @constant_lookup
// CHECK: arith.constant dense<{{\[\[}}3, 4], [1, 2]]>
// CHECK: pluck.embedding_lookup
// CHECK-NOT: pluck.embedding_lookup
func.func @constant_lookup() -> (tensor<2x2xi8>, tensor<2x2xi8>) {
  %table = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
  %ids = arith.constant dense<[6, 5]> : tensor<2xi32>
  %five = arith.constant 5 : index
  %folds = pluck.embedding_lookup %table, %ids offset(%five) : tensor<2x2xi8>, tensor<2xi32> -> tensor<2x2xi8>
  %faults = pluck.embedding_lookup %table, %ids : tensor<2x2xi8>, tensor<2xi32> -> tensor<2x2xi8>
  return %folds, %faults : tensor<2x2xi8>, tensor<2x2xi8>
}

!h = tensor<1x1x2x4xf32>
!p = tensor<1x1x3xi32>
// CHECK-LABEL: @unused_results
// CHECK: pluck.sparse_attention {{.*}} causal {{.*}} -> tensor<1x1x2x4xf32>{{$}}
// CHECK: pluck.moe_re_routing %arg2, %arg3 cumulative :
func.func @unused_results(%q: !h, %p: !p, %t: tensor<4x4xf32>, %c: tensor<1x2xi32>) -> (!h, tensor<2xi32>) {
  %a:2 = pluck.sparse_attention %q, %q, %q, %p, %p causal : !h, !h, !h, !p, !p -> !h, tensor<1x1x2xf32>
  %r:4 = pluck.moe_re_routing %t, %c scales(%t : tensor<4x4xf32>) cumulative
      : tensor<4x4xf32>, tensor<1x2xi32> -> tensor<4x4xf32>, tensor<4xi32>, tensor<2xi32>, tensor<4x4xf32>
  return %a#0, %r#2 : !h, tensor<2xi32>
}

// CHECK-LABEL: @unused_results_of_serving
// CHECK: pluck.sample {{.*}} -> tensor<4xi32>{{$}}
// CHECK: pluck.moe_dispatch %arg0, %arg2 num_experts(2) expert_map(%arg3 : tensor<3xi32>) :
func.func @unused_results_of_serving(%x: tensor<4x4xf32>, %u: tensor<4xf32>, %e: tensor<4x1xi32>, %m: tensor<3xi32>)
    -> (tensor<4xi32>, tensor<4x4xf32>) {
  %s:2 = pluck.sample %x, %u : tensor<4x4xf32>, tensor<4xf32> -> tensor<4xi32>, tensor<4xf32>
  %d:4 = pluck.moe_dispatch %x, %e num_experts(2) scales(%u : tensor<4xf32>) expert_map(%m : tensor<3xi32>)
      : tensor<4x4xf32>, tensor<4x1xi32> -> tensor<4x4xf32>, tensor<4x1xi32>, tensor<2xi32>, tensor<4xf32>
  return %s#0, %d#0 : tensor<4xi32>, tensor<4x4xf32>
}

// CHECK-LABEL: @sizes_are_reified
// CHECK-NOT: pluck.
// CHECK: %[[WIDTH:.*]] = tensor.dim %arg0, %c1
// CHECK: return %arg2, %[[WIDTH]]
func.func @sizes_are_reified(%t: tensor<?x?xf32>, %x: tensor<?xf32>, %k: index) -> (index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %v, %i = pluck.top_k %x k(%k) : tensor<?xf32> -> tensor<?xf32>, tensor<?xi32>
  %rows = pluck.embedding_lookup %t, %i : tensor<?x?xf32>, tensor<?xi32> -> tensor<?x?xf32>
  %a = tensor.dim %rows, %c0 : tensor<?x?xf32>
  %b = tensor.dim %rows, %c1 : tensor<?x?xf32>
  return %a, %b : index, index
}

// CHECK-LABEL: @only_what_cannot_fault_is_hoisted
// CHECK: pluck.embedding_lookup %arg0, %arg1 offset(0)
// CHECK: scf.for
// CHECK: pluck.embedding_lookup %arg0, %arg1 :
func.func @only_what_cannot_fault_is_hoisted(%t: tensor<4x2xf32>, %id: tensor<i32>, %n: index, %end: index, %init: tensor<2xf32>)
    -> tensor<2xf32> {
  %sum = scf.for %i = %n to %end step %n iter_args(%x = %init) -> tensor<2xf32> {
    %a = pluck.embedding_lookup %t, %id : tensor<4x2xf32>, tensor<i32> -> tensor<2xf32>
    %b = pluck.embedding_lookup %t, %id offset(0) : tensor<4x2xf32>, tensor<i32> -> tensor<2xf32>
    %c = math.fma %a, %b, %x : tensor<2xf32>
    scf.yield %c : tensor<2xf32>
  }
  return %sum : tensor<2xf32>
}
