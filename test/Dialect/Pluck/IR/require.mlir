// RUN: pluck-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: @drops_only_what_holds
// CHECK-NEXT: pluck.require %arg0, "k is {0}"(%arg1 : index)
// CHECK-NEXT: return
func.func @drops_only_what_holds(%ok: i1, %k: index) {
  %true = arith.constant true
  pluck.require %true, "never shown"
  pluck.require %ok, "k is {0}" (%k : index)
  return
}
