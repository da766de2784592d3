// RUN: pluck-opt %s --pluck-lower-to-elements=insert-parts --canonicalize --cse \
// RUN:   --pluck-number-fault-sites --pluck-fuse-tables=remarks --verify-diagnostics | FileCheck %s

!table = tensor<9x4xf32>
!ids = tensor<6xi32>
!offsets = tensor<3xi32>
!bags = tensor<2x4xf32>
!rows = tensor<6x4xf32>

// The step has the gradient's two sites and then the update's, after all the others.
// CHECK-LABEL: func @step
// CHECK-NOT: sparse_grad
// CHECK: "pluck.embedding_step"(%arg0, %arg1, %arg4, %arg2, %arg3)
// CHECK-SAME: mode = 1
// CHECK-SAME: static_scale = 5.0
// CHECK-SAME: pluck.fault_site
// CHECK-NEXT: return
func.func @step(%t: !table, %s: tensor<9xf32>, %i: !ids, %o: !offsets, %g: !bags) -> !table {
  // expected-remark @below {{fused into the update that it feeds}}
  %r, %d, %n = pluck.embedding_bag_sparse_grad %g, %i, %o rows(9) mode(mean)
      : !bags, !ids, !offsets -> !ids, !rows, tensor<i64>
  %t2, %s2 = pluck.embedding_adagrad %t, %s, %r, %d rate(0.5)
      : !table, tensor<9xf32>, !ids, !rows -> !table, tensor<9xf32>
  return %t2 : !table
}

// CHECK-LABEL: func @count_is_used
// CHECK-NOT: embedding_step
func.func @count_is_used(%t: !table, %i: !ids, %g: !rows) -> (!table, tensor<i64>) {
  // expected-remark @below {{not fused: its results are used more than once}}
  %r, %d, %n = pluck.embedding_lookup_sparse_grad %g, %i rows(9) : !rows, !ids -> !ids, !rows, tensor<i64>
  %t2 = pluck.embedding_update %t, %r, %d mode(add) : !table, !ids, !rows -> !table
  return %t2, %n : !table, tensor<i64>
}

// CHECK-LABEL: func @maxima_of_another_table
// CHECK-NOT: embedding_step
func.func @maxima_of_another_table(%t: !table, %u: !table, %i: !ids, %o: !offsets, %g: !bags) -> !table {
  // expected-remark @below {{not fused: it takes its maxima from another table}}
  %r, %d, %n = pluck.embedding_bag_sparse_grad %g, %i, %o rows(9) mode(max) table(%u : !table)
      : !bags, !ids, !offsets -> !ids, !rows, tensor<i64>
  %t2 = pluck.embedding_update %t, %r, %d mode(add) : !table, !ids, !rows -> !table
  return %t2 : !table
}

// Bags fill views of the concatenation, and any other part is inserted afterwards.
// CHECK-LABEL: func @concatenation
// CHECK: %[[ALL:.*]] = tensor.empty() : tensor<2x12xf32>
// CHECK: %[[FIRST:.*]] = pluck.view %[[ALL]] {{.*}} strides[%c0{{[_0-9]*}}, %c12{{[_0-9]*}}, %c1
// CHECK: %[[A:.*]] = pluck.dispatch "pluck.embedding_bag" {{.*}} outs(%[[FIRST]] {{.*}} pluck.strided
// CHECK: %[[LAST:.*]] = pluck.view %[[ALL]] {{.*}} strides[%c8{{[_0-9]*}}, %c12{{[_0-9]*}}, %c1
// CHECK: %[[B:.*]] = pluck.dispatch "pluck.embedding_bag" {{.*}} outs(%[[LAST]]
// CHECK: pluck.join %[[A]], %[[B]]
// CHECK: pluck.insert %arg4
// CHECK-NOT: pluck.insert
func.func @concatenation(%t: !table, %u: !table, %i: !ids, %o: !offsets, %x: !bags) -> tensor<2x12xf32> {
  // expected-remark @below {{fused into the concatenation that follows}}
  %a = pluck.embedding_bag %t, %i, %o mode(sum) : !table, !ids, !offsets -> !bags
  // expected-remark @below {{fused into the concatenation that follows}}
  %b = pluck.embedding_bag %u, %i, %o mode(sum) : !table, !ids, !offsets -> !bags
  %all = tensor.concat dim(1) %a, %x, %b : (!bags, !bags, !bags) -> tensor<2x12xf32>
  return %all : tensor<2x12xf32>
}

// A lookup stays ahead of an update of its table, which would otherwise need a copy.
// CHECK-LABEL: func @parts_that_are_copied
// CHECK-COUNT-2: pluck.insert
func.func @parts_that_are_copied(%t: !table, %u: !table, %i: !ids, %v: !rows) -> (tensor<12x4xf32>, !table) {
  // expected-remark @below {{not fused: its table changes before the concatenation}}
  %a = pluck.embedding_lookup %t, %i : !table, !ids -> !rows
  // expected-remark @below {{not fused: the concatenation would split its rows}}
  %b = pluck.embedding_lookup %u, %i : !table, !ids -> !rows
  %t2 = pluck.embedding_update %t, %i, %v mode(set) : !table, !ids, !rows -> !table
  %flat_a = tensor.collapse_shape %a [[0, 1]] : !rows into tensor<24xf32>
  %flat_b = tensor.collapse_shape %b [[0, 1]] : !rows into tensor<24xf32>
  %halves_a = tensor.expand_shape %flat_a [[0, 1]] output_shape [12, 2] : tensor<24xf32> into tensor<12x2xf32>
  %halves_b = tensor.expand_shape %flat_b [[0, 1]] output_shape [12, 2] : tensor<24xf32> into tensor<12x2xf32>
  %all = tensor.concat dim(1) %halves_a, %halves_b : (tensor<12x2xf32>, tensor<12x2xf32>) -> tensor<12x4xf32>
  return %all, %t2 : tensor<12x4xf32>, !table
}

// CHECK-LABEL: func @slices_of_a_gradient
// CHECK-NOT: linalg.generic
// CHECK-COUNT-2: pluck.dispatch "pluck.embedding_bag_grad" {{.*}} pluck.strided
func.func @slices_of_a_gradient(%g: tensor<2x8xf32>, %i: !ids, %o: !offsets) -> (!table, !table) {
  // expected-remark @below {{fused into the table op's loads}}
  %left = tensor.extract_slice %g[0, 0] [2, 4] [1, 1] : tensor<2x8xf32> to !bags
  // expected-remark @below {{fused into the table op's loads}}
  %right = tensor.extract_slice %g[0, 4] [2, 4] [1, 1] : tensor<2x8xf32> to !bags
  %a = pluck.embedding_bag_grad %left, %i, %o rows(9) mode(sum) : !bags, !ids, !offsets -> !table
  %b = pluck.embedding_bag_grad %right, %i, %o rows(9) mode(sum) : !bags, !ids, !offsets -> !table
  return %a, %b : !table, !table
}
