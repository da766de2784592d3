// RUN: pluck-opt %s | pluck-opt | FileCheck %s --check-prefixes=CHECK,V2,V3,V4
// RUN: pluck-opt %s --emit-bytecode | pluck-opt | FileCheck %s --check-prefixes=CHECK,V2,V3,V4
// RUN: pluck-opt %S/Inputs/version1.mlirbc | FileCheck %s
// RUN: pluck-opt %S/Inputs/version2.mlirbc | FileCheck %s --check-prefixes=CHECK,V2
// RUN: pluck-opt %S/Inputs/version3.mlirbc | FileCheck %s --check-prefixes=CHECK,V2,V3
// RUN: pluck-opt %S/Inputs/version4.mlirbc | FileCheck %s --check-prefixes=CHECK,V2,V3,V4
// RUN: pluck-opt %s --mlir-print-op-generic | pluck-opt | FileCheck %s --check-prefixes=CHECK,V2,V3,V4
// RUN: mlir-opt --load-dialect-plugin=%pluck_lib_dir/PluckPlugin.so %s | FileCheck %s --check-prefixes=CHECK,V2,V3

// CHECK-LABEL: @top_k
func.func @top_k(%x: tensor<?x?xf32>, %k: index, %n: tensor<?xi32>) {
  // CHECK: pluck.top_k %arg0 k(50) : tensor<?x?xf32> -> tensor<?x50xf32>, tensor<?x50xi32>
  %a:2 = pluck.top_k %x k(50) ties(first) order(value) : tensor<?x?xf32> -> tensor<?x50xf32>, tensor<?x50xi32>
  // CHECK: k(%arg1) smallest ties(last) order(any) starts(%arg2 : tensor<?xi32>) lengths(%arg2 : tensor<?xi32>) :
  %b:2 = pluck.top_k %x k(%k) lengths(%n : tensor<?xi32>) order(any) starts(%n : tensor<?xi32>) ties(last) smallest
      : tensor<?x?xf32> -> tensor<?x?xf32>, tensor<?x?xi64>
  // CHECK: k(0) order(index) dim(-2) :
  %c:2 = pluck.top_k %x k(0) dim(-2) order(index) : tensor<?x?xf32> -> tensor<0x?xf32>, tensor<0x?xi32>
  return
}

// CHECK-LABEL: @lookup
func.func @lookup(%t: tensor<64x32xf8E4M3FN>, %id: tensor<i64>, %o: index) {
  // CHECK: pluck.embedding_lookup %arg0, %arg1 : tensor<64x32xf8E4M3FN>, tensor<i64> -> tensor<32xf8E4M3FN>
  %a = pluck.embedding_lookup %t, %id : tensor<64x32xf8E4M3FN>, tensor<i64> -> tensor<32xf8E4M3FN>
  // CHECK: %arg1 offset(-8) :
  %b = pluck.embedding_lookup %t, %id offset(-8) : tensor<64x32xf8E4M3FN>, tensor<i64> -> tensor<32xf8E4M3FN>
  // CHECK: %arg1 offset(%arg2) :
  %c = pluck.embedding_lookup %t, %id offset(%o) : tensor<64x32xf8E4M3FN>, tensor<i64> -> tensor<32xf8E4M3FN>
  return
}

!h = tensor<2x4x8x16xbf16>
!o = tensor<1x1x9xi32>
!c = tensor<1x1x?xi64>
// CHECK-LABEL: @attention
func.func @attention(%q: !h, %o: !o, %c: !c, %m: tensor<2x8xi1>, %a: tensor<8x8xf32>) {
  // CHECK: %arg2 key_padding_mask(%arg3 : tensor<2x8xi1>) attn_mask(%arg4 : tensor<8x8xf32>) causal scale(2.0) :
  // CHECK-SAME: -> tensor<2x4x8x16xbf16>, tensor<2x4x8xf32>
  %0:2 = pluck.sparse_attention %q, %q, %q, %o, %c scale(2) causal attn_mask(%a : tensor<8x8xf32>)
      key_padding_mask(%m : tensor<2x8xi1>) : !h, !h, !h, !o, !c -> !h, tensor<2x4x8xf32>
  // CHECK: scale(inf) :
  %1 = pluck.sparse_attention %q, %q, %q, %o, %c scale(inf) : !h, !h, !h, !o, !c -> !h
  // CHECK: scale(-1.0e-30) :
  %2 = pluck.sparse_attention %q, %q, %q, %o, %c scale(-1.0e-30) : !h, !h, !h, !o, !c -> !h
  // CHECK: scale(0.08838834764831845) :
  %3 = pluck.sparse_attention %q, %q, %q, %o, %c scale(0.08838834764831845) : !h, !h, !h, !o, !c -> !h
  return
}

!l = tensor<2x4x8xf32>
// CHECK-LABEL: @attention_grad
func.func @attention_grad(%q: !h, %o: tensor<1x1x2xi32>, %c: !c, %l: !l) {
  // CHECK: pluck.sparse_attention_grad %arg0, %arg0, %arg0, %arg1, %arg2, %arg0, %arg3, %arg0 causal block(16) :
  %0:3 = pluck.sparse_attention_grad %q, %q, %q, %o, %c, %q, %l, %q block(16) causal
      : !h, !h, !h, tensor<1x1x2xi32>, !c, !h, !l, !h -> !h, !h, !h
  // V2: %arg3, %arg0 lse_grad(%arg3 : tensor<2x4x8xf32>) block(16) :
  %1:3 = pluck.sparse_attention_grad %q, %q, %q, %o, %c, %q, %l, %q block(16) lse_grad(%l : !l)
      : !h, !h, !h, tensor<1x1x2xi32>, !c, !h, !l, !h -> !h, !h, !h
  return
}

!sinks = tensor<4xf32>
!lists = tensor<2x1x8x?xi64>
// V3-LABEL: @scores
func.func @scores(%q: !h, %o: tensor<1x1x9xi32>, %c: !c, %l: !l, %s: !sinks, %i: !lists) {
  // V3: pluck.selected_attention %arg0, %arg0, %arg0, %arg5 scale(0.1) softcap(50.0) sinks(%arg4 : tensor<4xf32>) :
  %0:2 = pluck.selected_attention %q, %q, %q, %i sinks(%s : !sinks) softcap(50) scale(0.1) : !h, !h, !h, !lists -> !h, !l
  // V3: pluck.sparse_attention {{.*}} softcap(2.5) sinks(%arg4 : tensor<4xf32>) :
  %1 = pluck.sparse_attention %q, %q, %q, %o, %c sinks(%s : !sinks) softcap(2.5) : !h, !h, !h, tensor<1x1x9xi32>, !c -> !h
  // V3: pluck.sparse_attention_grad {{.*}} softcap(2.5) sinks(%arg4 : tensor<4xf32>) :
  %2:3 = pluck.sparse_attention_grad %q, %q, %q, %o, %c, %q, %l, %q softcap(2.5) sinks(%s : !sinks)
      : !h, !h, !h, tensor<1x1x9xi32>, !c, !h, !l, !h -> !h, !h, !h
  return
}

// CHECK-LABEL: @re_routing
func.func @re_routing(%t: tensor<?x8xui8>, %c: tensor<2x16xi64>, %s: tensor<?x4x2xi8>) {
  // CHECK: pluck.moe_re_routing %arg0, %arg1 scales(%arg2 : tensor<?x4x2xi8>) idx_type(scatter) cumulative :
  %0:4 = pluck.moe_re_routing %t, %c cumulative idx_type(scatter) scales(%s : tensor<?x4x2xi8>)
      : tensor<?x8xui8>, tensor<2x16xi64> -> tensor<?x8xui8>, tensor<?xi32>, tensor<16xi64>, tensor<?x4x2xi8>
  return
}

!m = tensor<?x?xf32>
!i = tensor<?xi64>
!w = tensor<?xf32>
// CHECK-LABEL: @training
func.func @training(%m: !m, %i: !i, %w: !w, %n: index, %rate: f32) {
  // CHECK: pluck.embedding_lookup_grad %arg0, %arg1 rows(64) offset(%arg3) padding_idx(3) scale_grad_by_freq :
  %0 = pluck.embedding_lookup_grad %m, %i rows(64) scale_grad_by_freq padding_idx(3) offset(%n) : !m, !i -> !m
  // CHECK: pluck.embedding_lookup_sparse_grad %arg0, %arg1 rows(%arg3) :
  %1:3 = pluck.embedding_lookup_sparse_grad %m, %i rows(%n) : !m, !i -> !i, !m, tensor<i64>
  // CHECK: pluck.embedding_renorm %arg0, %arg1 max_norm(1.0) norm_type(inf) :
  %2 = pluck.embedding_renorm %m, %i max_norm(1) norm_type(inf) : !m, !i -> !m
  // CHECK: pluck.embedding_update %arg0, %arg1, %arg0 mode(add) scale(%arg4) offset(8) :
  %3 = pluck.embedding_update %m, %i, %m mode(add) offset(8) scale(%rate) : !m, !i, !m -> !m
  // CHECK: pluck.embedding_bag %arg0, %arg1, %arg1 mode(sum) weights(%arg2 : tensor<?xf32>) padding_idx(3) :
  %4 = pluck.embedding_bag %m, %i, %i mode(sum) padding_idx(3) weights(%w : !w) : !m, !i, !i -> !m
  // CHECK: pluck.embedding_bag_grad %arg0, %arg1, %arg1 rows(%arg3) mode(max) table(%arg0 : tensor<?x?xf32>) :
  %5 = pluck.embedding_bag_grad %m, %i, %i rows(%n) mode(max) table(%m : !m) : !m, !i, !i -> !m
  // CHECK: pluck.embedding_bag_sparse_grad %arg0, %arg1, %arg1 rows(9) mode(mean) :
  %6:3 = pluck.embedding_bag_sparse_grad %m, %i, %i rows(9) mode(mean) : !m, !i, !i -> !i, !m, tensor<i64>
  // CHECK: pluck.embedding_bag_weights_grad %arg0, %arg0, %arg1, %arg1 offset(8) :
  %7 = pluck.embedding_bag_weights_grad %m, %m, %i, %i offset(8) : !m, !m, !i, !i -> !w
  return
}

!s = tensor<?x?xi32>
// CHECK-LABEL: @moe
func.func @moe(%m: !m, %s: !s, %w: !w, %n: index) {
  // CHECK: pluck.moe_gate %arg0 k(8) score(sigmoid) bias(%arg2 : tensor<?xf32>) groups(8) keep_groups(4) renormalize scale(2.5) :
  %0:2 = pluck.moe_gate %m k(8) scale(2.5) renormalize keep_groups(4) groups(8) bias(%w : !w) score(sigmoid) : !m -> !m, !s
  // CHECK: pluck.moe_dispatch %arg0, %arg1 num_experts(256) scales(%arg2 : tensor<?xf32>) align(128) tail(any) :
  %1:4 = pluck.moe_dispatch %m, %s num_experts(256) tail(any) align(128) scales(%w : !w) : !m, !s -> !m, !s, !i, !w
  // CHECK: pluck.moe_re_routing %arg0, %arg1 tail(any) :
  %2:3 = pluck.moe_re_routing %m, %s tail(any) : !m, !s -> !m, !i, tensor<?xi32>
  // CHECK: pluck.moe_combine %arg0, %arg1 weights(%arg0 : tensor<?x?xf32>) :
  %3 = pluck.moe_combine %m, %s weights(%m : !m) : !m, !s -> !m
  // CHECK: pluck.moe_combine_grad %arg0, %arg1 rows(%arg3) :
  %4 = pluck.moe_combine_grad %m, %s rows(%n) : !m, !s -> !m
  // CHECK: pluck.moe_combine_weights_grad %arg0, %arg0, %arg1 :
  %5 = pluck.moe_combine_weights_grad %m, %m, %s : !m, !m, !s -> !m
  return
}

// V4-LABEL: func.func @serving
func.func @serving(%x: tensor<?x?xbf16>, %f: tensor<?xf32>, %i: tensor<?xi32>, %e: tensor<?x2xi64>, %l: tensor<?x3x8xf32>) {
  // V4: pluck.sample %arg0, %arg1 : tensor<?x?xbf16>, tensor<?xf32> -> tensor<?xi64>
  %a = pluck.sample %x, %f : tensor<?x?xbf16>, tensor<?xf32> -> tensor<?xi64>
  // V4: pluck.sample %arg0, %arg1 temperature(%arg1 : tensor<?xf32>) top_k(%arg2 : tensor<?xi32>) top_p(%arg1 : tensor<?xf32>) min_p(%arg1 : tensor<?xf32>)
  // V4-SAME: -> tensor<?xi32>, tensor<?xbf16>
  %b:2 = pluck.sample %x, %f min_p(%f : tensor<?xf32>) top_p(%f : tensor<?xf32>) top_k(%i : tensor<?xi32>) temperature(%f : tensor<?xf32>)
      : tensor<?x?xbf16>, tensor<?xf32> -> tensor<?xi32>, tensor<?xbf16>
  // V4: pluck.moe_dispatch %arg0, %arg3 num_experts(4) expert_map(%arg2 : tensor<?xi32>) quantize(128)
  %c:4 = pluck.moe_dispatch %x, %e num_experts(4) quantize(128) expert_map(%i : tensor<?xi32>)
      : tensor<?x?xbf16>, tensor<?x2xi64> -> tensor<?x?xf8E4M3FN>, tensor<?x2xi32>, tensor<4xi32>, tensor<?x?xf32>
  // V4: pluck.moe_gate %arg4 k(2) score(sqrt_softplus) : tensor<?x3x8xf32> -> tensor<?x3x2xf32>, tensor<?x3x2xi32>
  %d:2 = pluck.moe_gate %l k(2) score(sqrt_softplus) : tensor<?x3x8xf32> -> tensor<?x3x2xf32>, tensor<?x3x2xi32>
  return
}
