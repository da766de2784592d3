// The cases are written with public ops, which --pluck-form-dispatches turns into dispatches.
// RUN: pluck-opt %s --pluck-form-dispatches --pluck-fuse-dispatches=remarks --verify-diagnostics | FileCheck %s
// Without `remarks` the pass says nothing, and a second run changes nothing.
// RUN: pluck-opt %s --pluck-form-dispatches --pluck-fuse-dispatches --pluck-fuse-dispatches 2>%t | FileCheck %s
// RUN: not grep remark: %t

!scores = tensor<64xf32>
!values = tensor<4xf32>
!places = tensor<4xi32>
#vector = {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"], pluck.elements}
#matrix = {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"],
           pluck.elements}
#heads = {indexing_maps = [affine_map<(b, h, s, d) -> (b, h, s, d)>],
          iterator_types = ["parallel", "parallel", "parallel", "parallel"], pluck.elements}

// The producer of top-k's scores becomes its `load`. The first input then gives only sizes.
// CHECK-LABEL: func @load
// CHECK-NOT: linalg.generic
// CHECK: pluck.dispatch "pluck.top_k" {{.*}} ins(%arg1 : {{.*}} load {
// CHECK-NEXT: ^bb0(%[[I:.*]]: index):
// CHECK-NEXT: %[[X:.*]] = tensor.extract %arg0[%[[I]]]
// CHECK-NEXT: %[[SCORE:.*]] = math.exp %[[X]]
// CHECK-NEXT: pluck.yield %[[SCORE]]
func.func @load(%x: !scores, %e: !scores) -> (!values, !places) {
  // expected-remark @below {{fused into top-k's loads}}
  %scores = linalg.generic #vector outs(%e : !scores) {
  ^bb0(%old: f32):
    %i = linalg.index 0 : index
    %0 = tensor.extract %x[%i] : !scores
    %1 = math.exp %0 : f32
    linalg.yield %1 : f32
  } -> !scores
  %v, %p = pluck.top_k %scores k(4) : !scores -> !values, !places
  return %v, %p : !values, !places
}

// Scores that are needed elsewhere stay in memory. A result that nothing reads is not written.
// CHECK-LABEL: func @scores_used_twice
// CHECK: %[[SCORES:.*]] = linalg.generic
// CHECK: pluck.dispatch {{.*}} ins(%[[SCORES]] : {{.*}}) {unwritten = 2 : i64}
func.func @scores_used_twice(%s: f32, %e: !scores) -> (!scores, !values) {
  // expected-remark @below {{not fused: its result is used more than once}}
  %scores = linalg.generic #vector outs(%e : !scores) {
  ^bb0(%old: f32):
    linalg.yield %s : f32
  } -> !scores
  %v, %p = pluck.top_k %scores k(4) : !scores -> !values, !places
  return %scores, %v : !scores, !values
}

// Scores that come from a reduction stay in memory too.
// CHECK-LABEL: func @reduced_scores
// CHECK: %[[SCORES:.*]] = linalg.generic
// CHECK: pluck.dispatch {{.*}} ins(%[[SCORES]] :
func.func @reduced_scores(%s: f32, %e: !scores, %n: index) -> !values {
  // expected-remark @below {{not fused: it is a reduction}}
  %scores = linalg.generic #vector outs(%e : !scores) {
  ^bb0(%old: f32):
    %0 = scf.for %j = %n to %n step %n iter_args(%sum = %s) -> f32 {
      scf.yield %sum : f32
    } {pluck.sequential}
    linalg.yield %0 : f32
  } -> !scores
  %v, %p = pluck.top_k %scores k(4) : !scores -> !values, !places
  return %v : !values
}

// An elementwise consumer becomes a further output, which `store` computes.
// CHECK-LABEL: func @store
// CHECK: %[[ALL:.*]]:3 = pluck.dispatch "pluck.top_k" {{.*}} outs(%{{.*}}, %{{.*}}, %arg1 : {{.*}} store {
// CHECK-NEXT: ^bb0(%[[VALUE:[a-z0-9]*]]: f32, %{{.*}}: i32, %{{.*}}: index):
// CHECK-NEXT: %[[NEW:.*]] = arith.negf %[[VALUE]]
// CHECK-NEXT: pluck.yield %[[NEW]]
// CHECK-NEXT: } {unwritten = 1 : i64}
// CHECK-NEXT: return %[[ALL]]#2, %[[ALL]]#1
func.func @store(%x: !scores, %e: !values) -> (!values, !places) {
  %v, %p = pluck.top_k %x k(4) : !scores -> !values, !places
  // expected-remark @below {{fused into top-k's stores}}
  %y = linalg.generic #vector outs(%e : !values) {
  ^bb0(%old: f32):
    %i = linalg.index 0 : index
    %0 = tensor.extract %v[%i] {pluck.same_shape} : !values
    %1 = arith.negf %0 : f32
    linalg.yield %1 : f32
  } -> !values
  return %y, %p : !values, !places
}

// A consumer that reads at other indices than its own stays.
// CHECK-LABEL: func @not_elementwise
// CHECK-NOT: store
// CHECK: linalg.generic
func.func @not_elementwise(%x: !scores, %e: !values, %at: index) -> !values {
  %v, %p = pluck.top_k %x k(4) : !scores -> !values, !places
  // expected-remark @below {{not fused: it does not read the results element by element}}
  %y = linalg.generic #vector outs(%e : !values) {
  ^bb0(%old: f32):
    %0 = tensor.extract %v[%at] : !values
    linalg.yield %0 : f32
  } -> !values
  return %y : !values
}

// Fusing moves the dispatch down to its consumer, so no op between them may need its results.
// CHECK-LABEL: func @needed_earlier
// CHECK-NOT: store
// CHECK: linalg.generic
func.func @needed_earlier(%x: !scores, %e: !values) -> !values {
  %v, %p = pluck.top_k %x k(4) : !scores -> !values, !places
  pluck.keep %p : !places
  // expected-remark @below {{not fused: an earlier op needs the results that it reads}}
  %y = linalg.generic #vector outs(%e : !values) {
  ^bb0(%old: f32):
    %i = linalg.index 0 : index
    %0 = tensor.extract %v[%i] {pluck.same_shape} : !values
    linalg.yield %0 : f32
  } -> !values
  return %y : !values
}

// A softmax over top-k's values becomes a bit of `softmaxes`, and its reductions go away.
// CHECK-LABEL: func @softmax
// CHECK-NOT: linalg.generic
// CHECK: ^bb0(%[[VALUE:[a-z0-9]*]]: f32, %{{.*}}: i32, %{{.*}}: index):
// CHECK-NEXT: pluck.yield %[[VALUE]]
// CHECK-NEXT: } {softmaxes = 4 : i64, unwritten = 3 : i64}
// CHECK-NEXT: return
func.func @softmax(%x: !scores, %e: !values, %one: tensor<f32>, %zero: f32) -> !values {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %v, %p = pluck.top_k %x k(4) : !scores -> !values, !places
  %total = linalg.generic {indexing_maps = [affine_map<() -> ()>], iterator_types = [], pluck.elements}
      outs(%one : tensor<f32>) {
  ^bb0(%old: f32):
    %0 = scf.for %j = %c0 to %c4 step %c1 iter_args(%sum = %zero) -> f32 {
      %1 = tensor.extract %v[%j] : !values
      %2 = math.exp %1 : f32
      %3 = arith.addf %sum, %2 : f32
      scf.yield %3 : f32
    } {pluck.reduction = true}
    linalg.yield %0 : f32
  } -> tensor<f32>
  // expected-remark @below {{fused into top-k's stores}}
  %y = linalg.generic #vector outs(%e : !values) attrs = {pluck.softmax} {
  ^bb0(%old: f32):
    %i = linalg.index 0 : index
    %0 = tensor.extract %v[%i] {pluck.same_shape} : !values
    %1 = math.exp %0 : f32
    %2 = tensor.extract %total[] : tensor<f32>
    %3 = arith.divf %1, %2 : f32
    linalg.yield %3 : f32
  } -> !values
  return %y : !values
}

// Combine takes its elementwise consumers too, but a bag does not.
// CHECK-LABEL: func @combine
// CHECK: pluck.dispatch "pluck.embedding_bag"
// CHECK-NOT: store
// CHECK: pluck.dispatch "pluck.moe_combine" {{.*}} store {
// CHECK: arith.addf
// CHECK-NOT: linalg.generic
!rows = tensor<4x8xf32>
func.func @combine(%x: !rows, %slots: tensor<4x2xi32>, %ids: !places, %offsets: tensor<5xi32>, %e: !rows) -> !rows {
  %bags = pluck.embedding_bag %x, %ids, %offsets mode(sum) : !rows, !places, tensor<5xi32> -> !rows
  %sums = pluck.moe_combine %x, %slots : !rows, tensor<4x2xi32> -> !rows
  // expected-remark @below {{fused into combine's stores}}
  %y = linalg.generic #matrix outs(%e : !rows) {
  ^bb0(%old: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %0 = tensor.extract %sums[%i, %j] {pluck.same_shape} : !rows
    %1 = tensor.extract %bags[%i, %j] {pluck.same_shape} : !rows
    %2 = arith.addf %0, %1 : f32
    linalg.yield %2 : f32
  } -> !rows
  return %y : !rows
}

!bhsd = tensor<2x4x16x16xf32>
!bshd = tensor<2x16x4x16xf32>
!offsets = tensor<1x1x17xi32>
!columns = tensor<1x1x9xi32>

// Attention reads a transpose where it lies, if the last dimension stays last. In [B, S, H, D],
// the strides of B, H, S and D are 1024, 16, 64 and 1.
// CHECK-LABEL: func @attention_loads
// CHECK-NEXT: %[[K:.*]] = linalg.generic
// CHECK: %[[Q:.*]] = pluck.view %arg0 {{.*}} strides[%c0{{[_0-9]*}}, %c1024{{[_0-9]*}}, %c16{{[_0-9]*}}, %c64{{[_0-9]*}}, %c1{{(_[0-9]+)?}}]
// CHECK: pluck.dispatch "pluck.sparse_attention" {{.*}} ins(%[[Q]], %[[K]], %arg1,
func.func @attention_loads(%x: !bshd, %v: !bhsd, %o: !offsets, %c: !columns, %e: !bhsd) -> !bhsd {
  // expected-remark @below {{fused into attention's loads}}
  %q = linalg.generic #heads outs(%e : !bhsd) {
  ^bb0(%old: f32):
    %b = linalg.index 0 : index
    %h = linalg.index 1 : index
    %s = linalg.index 2 : index
    %d = linalg.index 3 : index
    %0 = tensor.extract %x[%b, %s, %h, %d] : !bshd
    linalg.yield %0 : f32
  } -> !bhsd
  // expected-remark @below {{not fused: attention needs its last dimension to be contiguous}}
  %k = linalg.generic #heads outs(%e : !bhsd) {
  ^bb0(%old: f32):
    %b = linalg.index 0 : index
    %h = linalg.index 1 : index
    %s = linalg.index 2 : index
    %d = linalg.index 3 : index
    %0 = tensor.extract %v[%b, %h, %d, %s] : !bhsd
    linalg.yield %0 : f32
  } -> !bhsd
  %out = pluck.sparse_attention %q, %k, %v, %o, %c : !bhsd, !bhsd, !bhsd, !offsets, !columns -> !bhsd
  return %out : !bhsd
}

// It writes such a transpose directly, and the transposed tensor is then a reshape of its buffer.
// CHECK-LABEL: func @attention_stores
// CHECK: %[[INTO:.*]] = pluck.view {{.*}} strides[%c0{{[_0-9]*}}, %c1024{{[_0-9]*}}, %c16{{[_0-9]*}}, %c64{{[_0-9]*}}, %c1{{(_[0-9]+)?}}]
// CHECK: %[[OUT:.*]] = pluck.dispatch "pluck.sparse_attention" {{.*}} outs(%[[INTO]] :
// CHECK: %[[RESULT:.*]] = pluck.view %[[OUT]] sizes[{{[^]]*}}] : {{.*}} to tensor<2x16x4x16xf32>
// CHECK-NEXT: return %[[RESULT]]
func.func @attention_stores(%x: !bhsd, %o: !offsets, %c: !columns, %e: !bshd) -> !bshd {
  %out = pluck.sparse_attention %x, %x, %x, %o, %c : !bhsd, !bhsd, !bhsd, !offsets, !columns -> !bhsd
  // expected-remark @below {{fused into attention's stores}}
  %y = linalg.generic #heads outs(%e : !bshd) attrs = {pluck.permutes} {
  ^bb0(%old: f32):
    %b = linalg.index 0 : index
    %s = linalg.index 1 : index
    %h = linalg.index 2 : index
    %d = linalg.index 3 : index
    %0 = tensor.extract %out[%b, %h, %s, %d] : !bhsd
    linalg.yield %0 : f32
  } -> !bshd
  return %y : !bshd
}

// A softmax whose sum is an argument is not one that top-k could compute.
// CHECK-LABEL: func @given_sum
// CHECK-NOT: softmaxes
// CHECK: pluck.softmax
func.func @given_sum(%x: tensor<64xf32>, %init: tensor<4xf32>, %sum: tensor<f32>) -> tensor<4xf32> {
  %best:2 = pluck.top_k %x k(4) : tensor<64xf32> -> tensor<4xf32>, tensor<4xi32>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%init : tensor<4xf32>) attrs = {pluck.elements, pluck.softmax} {
  ^bb0(%unused: f32):
    %i = linalg.index 0 : index
    %score = tensor.extract %best#0[%i] {pluck.same_shape} : tensor<4xf32>
    %total = tensor.extract %sum[] : tensor<f32>
    %share = arith.divf %score, %total : f32
    linalg.yield %share : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// A sample takes the producer of its logits too, and a clause that is one scalar as that scalar.
// A clause that differs between rows stays a tensor.
// CHECK-LABEL: func @sample
// CHECK: %[[TOP_P:.*]] = linalg.generic
// CHECK-NOT: linalg.generic
// CHECK: pluck.dispatch "pluck.sample" {{.*}} ins(%arg0, %arg1, %arg2, %[[TOP_P]] : {{.*}} load {
// CHECK: arith.negf
func.func @sample(%x: tensor<4x64xf32>, %u: !values, %t: f32) -> !places {
  // expected-remark @below {{fused into sample's loads}}
  %logits = linalg.generic #matrix outs(%x : tensor<4x64xf32>) {
  ^bb0(%old: f32):
    %0 = arith.negf %t : f32
    linalg.yield %0 : f32
  } -> tensor<4x64xf32>
  // expected-remark @below {{fused into sample's parameters}}
  %temperature = linalg.generic #vector outs(%u : !values) {
  ^bb0(%old: f32):
    linalg.yield %t : f32
  } -> !values
  %p = linalg.generic #vector outs(%u : !values) {
  ^bb0(%old: f32):
    %i = linalg.index 0 : index
    %0 = tensor.extract %u[%i] : !values
    linalg.yield %0 : f32
  } -> !values
  %tokens = pluck.sample %logits, %u temperature(%temperature : !values) top_p(%p : !values)
      : tensor<4x64xf32>, !values -> !places
  return %tokens : !places
}
