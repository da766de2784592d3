// RUN: pluck-opt %s --allow-unregistered-dialect --raise-to-pluck | FileCheck %s

!rows = !torch.vtensor<[4,8],f32>
!table = !torch.vtensor<[9,8],f32>
!ids = !torch.vtensor<[?],si64>

// CHECK-LABEL: func @bags(%arg0: tensor<9x8xf32>
// CHECK-NEXT: pluck.embedding_bag %arg0, %arg1, %arg2 mode(mean) padding_idx(3)
// CHECK-NEXT: return
func.func @bags(%table: !table, %ids: !ids, %offsets: !ids, %other: !torch.str) -> !rows {
  %mode = "torch.constant.str"() <{value = "mean"}> : () -> !torch.str
  %none = "torch.constant.none"() : () -> !torch.none
  %three = "torch.constant.int"() <{value = 3 : i64}> : () -> !torch.int
  %bags = "torch.operator"(%table, %ids, %offsets, %mode, %none, %none, %three) <{name = "torch.pluck.embedding_bag"}>
      : (!table, !ids, !ids, !torch.str, !torch.none, !torch.none, !torch.int) -> !rows
  return %bags : !rows
}

// CHECK-LABEL: func @unknown_word
// CHECK: torch.operator
func.func @unknown_word(%table: !table, %ids: !ids, %offsets: !ids, %other: !torch.str) -> !rows {
  %mode = "torch.constant.str"() <{value = "median"}> : () -> !torch.str
  %none = "torch.constant.none"() : () -> !torch.none
  %three = "torch.constant.int"() <{value = 3 : i64}> : () -> !torch.int
  %bags = "torch.operator"(%table, %ids, %offsets, %mode, %none, %none, %three) <{name = "torch.pluck.embedding_bag"}>
      : (!table, !ids, !ids, !torch.str, !torch.none, !torch.none, !torch.int) -> !rows
  return %bags : !rows
}

// CHECK-LABEL: func @mode_not_constant
// CHECK: torch.operator
func.func @mode_not_constant(%table: !table, %ids: !ids, %offsets: !ids, %other: !torch.str) -> !rows {
  %mode = "torch.constant.str"() <{value = "mean"}> : () -> !torch.str
  %none = "torch.constant.none"() : () -> !torch.none
  %three = "torch.constant.int"() <{value = 3 : i64}> : () -> !torch.int
  %bags = "torch.operator"(%table, %ids, %offsets, %other, %none, %none, %three) <{name = "torch.pluck.embedding_bag"}>
      : (!table, !ids, !ids, !torch.str, !torch.none, !torch.none, !torch.int) -> !rows
  return %bags : !rows
}

// CHECK-LABEL: func @broken_constraint
// CHECK: torch.operator
func.func @broken_constraint(%table: !table, %ids: !ids, %offsets: !torch.vtensor<[7],si64>, %other: !torch.str) -> !rows {
  %mode = "torch.constant.str"() <{value = "mean"}> : () -> !torch.str
  %none = "torch.constant.none"() : () -> !torch.none
  %three = "torch.constant.int"() <{value = 3 : i64}> : () -> !torch.int
  %bags = "torch.operator"(%table, %ids, %offsets, %mode, %none, %none, %three) <{name = "torch.pluck.embedding_bag"}>
      : (!table, !ids, !torch.vtensor<[7],si64>, !torch.str, !torch.none, !torch.none, !torch.int) -> !rows
  return %bags : !rows
}
