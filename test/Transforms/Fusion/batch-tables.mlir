// DEFINE: %{batch} = pluck-opt %s --pluck-lower-to-elements --canonicalize --pluck-form-dispatches \
// DEFINE:   --pluck-bufferize --canonicalize
// RUN: %{batch} --pluck-batch-tables=remarks --verify-diagnostics | pluck-opt | FileCheck %s
// RUN: %{batch} --pluck-batch-tables --pluck-emit-kernels | pluck-opt | FileCheck %s --check-prefix=GPU
// RUN: %{batch} --pluck-batch-tables=elements=false --convert-pluck-to-linalg --pluck-bufferize \
// RUN:   --cse --canonicalize | pluck-opt | FileCheck %s --check-prefix=CPU --implicit-check-not=memref.copy

!matrix = tensor<?x?xf32>
!ids = tensor<?xi64>

// Sizes, index types and clauses may differ, and a reader between the two waits for both.
// CHECK-LABEL: func @bags
// CHECK: pluck.batch {
// CHECK-NEXT: pluck.dispatch "pluck.embedding_bag"
// CHECK-NEXT: pluck.dispatch "pluck.embedding_bag"
// CHECK-NEXT: {{^ *}}}
// CHECK-NEXT: linalg.generic
// GPU-LABEL: func @bags
// GPU: pluck.put
// GPU: gpu.launch_func @pluck_kernels::@embedding_bag
func.func @bags(%t: !matrix, %u: tensor<9x4xf32>, %i: !ids, %j: tensor<6xi32>, %o: !ids) -> (!matrix, tensor<?x4xf32>) {
  // expected-remark @below {{shares its launches in a batch of 2}}
  %a = pluck.embedding_bag %t, %i, %o mode(sum) : !matrix, !ids, !ids -> !matrix
  %negated = arith.negf %a : !matrix
  // expected-remark @below {{shares its launches in a batch of 2}}
  %b = pluck.embedding_bag %u, %j, %o mode(mean) padding_idx(1) : tensor<9x4xf32>, tensor<6xi32>, !ids -> tensor<?x4xf32>
  return %negated, %b : !matrix, tensor<?x4xf32>
}

// CHECK-LABEL: func @unlike_or_dependent
// CHECK-NOT: pluck.batch
func.func @unlike_or_dependent(%t: !matrix, %h: tensor<?x?xf16>, %i: !ids) -> (!matrix, tensor<?x?xf16>) {
  // expected-remark @below {{shares no launch}}
  %a = pluck.embedding_lookup %t, %i : !matrix, !ids -> !matrix
  // expected-remark @below {{shares no launch}}
  %b = pluck.embedding_lookup %a, %i : !matrix, !ids -> !matrix
  // expected-remark @below {{shares no launch}}
  %c = pluck.embedding_lookup %h, %i : tensor<?x?xf16>, !ids -> tensor<?x?xf16>
  return %b, %c : !matrix, tensor<?x?xf16>
}

// Each table is read before it changes in place. On the CPU each batch is one loop.
// CHECK-LABEL: func @reads_before_writes
// CHECK: pluck.batch {
// CHECK-COUNT-2: pluck.dispatch "pluck.embedding_lookup"
// CHECK: pluck.batch {
// CHECK-COUNT-2: pluck.dispatch "pluck.embedding_update"
// CPU-LABEL: func @reads_before_writes
// CPU: pluck.list
// CPU: scf.for
// CPU: pluck.pick
func.func @reads_before_writes(%t: !matrix {pluck.in_place = 0}, %u: !matrix {pluck.in_place = 1}, %i: !ids, %v: !matrix)
    -> (!matrix, !matrix, !matrix, !matrix) {
  // expected-remark @below {{batch of 2}}
  %a = pluck.embedding_lookup %t, %i : !matrix, !ids -> !matrix
  // expected-remark @below {{batch of 2}}
  %t2 = pluck.embedding_update %t, %i, %v mode(add) scale(2.0) : !matrix, !ids, !matrix -> !matrix
  // expected-remark @below {{batch of 2}}
  %b = pluck.embedding_lookup %u, %i : !matrix, !ids -> !matrix
  // expected-remark @below {{batch of 2}}
  %u2 = pluck.embedding_update %u, %i, %v mode(add) : !matrix, !ids, !matrix -> !matrix
  return %t2, %u2, %a, %b : !matrix, !matrix, !matrix, !matrix
}

// Element ops that prepare ids alike are a batch too. A table that needs none waits for them.
// CHECK-LABEL: func @prepared_ids
// CHECK: pluck.batch {
// CHECK-COUNT-2: linalg.generic
// CHECK: pluck.batch {
// CHECK-COUNT-3: pluck.dispatch "pluck.embedding_lookup"
// GPU-LABEL: func @prepared_ids
// GPU: gpu.launch_func @pluck_kernels::@elements
// GPU-NEXT: }
// GPU: gpu.launch_func @pluck_kernels::@embedding_lookup
// GPU-NOT: gpu.launch_func
func.func @prepared_ids(%t: !matrix, %i: !ids, %j: !ids) -> (!matrix, !matrix, !matrix) {
  // expected-remark @below {{batch of 3}}
  %a = pluck.embedding_lookup %t, %i : !matrix, !ids -> !matrix
  // expected-remark @below {{batch of 2}}
  %twice_i = arith.addi %i, %i : !ids
  // expected-remark @below {{batch of 3}}
  %b = pluck.embedding_lookup %t, %twice_i : !matrix, !ids -> !matrix
  // expected-remark @below {{batch of 2}}
  %twice_j = arith.addi %j, %j : !ids
  // expected-remark @below {{batch of 3}}
  %c = pluck.embedding_lookup %t, %twice_j : !matrix, !ids -> !matrix
  return %a, %b, %c : !matrix, !matrix, !matrix
}
