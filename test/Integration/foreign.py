"""Programs as other front ends write them, with `%a` and `%b` for arguments."""


def function(arguments, results, body):
    declared = ", ".join(f"%{name}: {kind}" for name, kind in zip("ab", arguments, strict=False))
    names, types = ", ".join(f"%r{i}" for i in range(len(results))), ", ".join(results)
    return f"func.func @f({declared}) -> ({types}) {{\n{body}\nreturn {names} : {types}\n}}"


TABLE, IDS, ROWS = "tensor<6x4xf32>", "tensor<5xi32>", "tensor<5x4xf32>"
SCORES, VALUES, INDICES = "tensor<5x8xf32>", "tensor<5x3xf32>", "tensor<5x3xi32>"
TOP_K = f"({SCORES}) -> ({VALUES}, {INDICES})"
GATHER = f""""stablehlo.gather"(%a, %ids) <{{dimension_numbers = #stablehlo.gather<offset_dims = [1],
    collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 4>}}>
    : ({TABLE}, tensor<5x1xi32>) -> {ROWS}""".replace(",\n   ", ",")
TORCH_TABLE, TORCH_IDS = "!torch.vtensor<[6,4],f32>", "!torch.vtensor<[?],si32>"
TORCH_SCORES, TORCH_ROWS = "!torch.vtensor<[5,8],f32>", "!torch.vtensor<[?,4],f32>"
TORCH_RESULTS = ["!torch.vtensor<[5,3],f32>", "!torch.vtensor<[5,3],si64>"]
TORCH_CONSTANTS = """
  %zero = "torch.constant.int"() <{value = 0 : i64}> : () -> !torch.int
  %one = "torch.constant.int"() <{value = 1 : i64}> : () -> !torch.int
  %k = "torch.constant.int"() <{value = 3 : i64}> : () -> !torch.int
  %dim = "torch.constant.int"() <{value = -1 : i64}> : () -> !torch.int
  %yes = "torch.constant.bool"() <{value = true}> : () -> !torch.bool""".splitlines()


def torch_function(arguments, results, body):
    used = [line for line in TORCH_CONSTANTS if line and line.split()[0] in body]
    return function(arguments, results, "\n".join([*used, body]))


def torch_slice(i, element):
    return f"""%r{i} = "torch.aten.slice.Tensor"(%s#{i}, %dim, %zero, %k, %one)
      : (!torch.vtensor<[5,8],{element}>, !torch.int, !torch.int, !torch.int, !torch.int) -> {TORCH_RESULTS[i]}
    """


FORMS = {
    "stablehlo.gather": function([TABLE, IDS], [ROWS], f"""
      %ids = "stablehlo.broadcast_in_dim"(%b) <{{broadcast_dimensions = array<i64: 0>}}> : ({IDS}) -> tensor<5x1xi32>
      %r0 = {GATHER}"""),
    "wrapped gather": function([TABLE, IDS], [ROWS], f"""
      %zero = "stablehlo.constant"() <{{value = dense<0> : {IDS}}}> : () -> {IDS}
      %rows = "stablehlo.constant"() <{{value = dense<6> : {IDS}}}> : () -> {IDS}
      %low = "stablehlo.compare"(%b, %zero) <{{comparison_direction = #stablehlo<comparison_direction LT>}}>
          : ({IDS}, {IDS}) -> tensor<5xi1>
      %sum = "stablehlo.add"(%b, %rows) : ({IDS}, {IDS}) -> {IDS}
      %id = "stablehlo.select"(%low, %sum, %b) : (tensor<5xi1>, {IDS}, {IDS}) -> {IDS}
      %ids = "stablehlo.broadcast_in_dim"(%id) <{{broadcast_dimensions = array<i64: 0>}}> : ({IDS}) -> tensor<5x1xi32>
      %r0 = {GATHER}"""),
    "tensor.gather": function([TABLE, "tensor<5x1xi32>"], ["tensor<5x1x4xf32>"], f"""
      %r0 = tensor.gather %a[%b] gather_dims([0]) : ({TABLE}, tensor<5x1xi32>) -> tensor<5x1x4xf32>"""),
    "tosa.gather": function(["tensor<1x6x4xf32>", "tensor<1x5xi32>"], ["tensor<1x5x4xf32>"], """
      %r0 = tosa.gather %a, %b : (tensor<1x6x4xf32>, tensor<1x5xi32>) -> tensor<1x5x4xf32>"""),
    "iree_linalg_ext.gather": function([TABLE, IDS], [ROWS], f"""
      %e = tensor.empty() : {ROWS}
      %r0 = "iree_linalg_ext.gather"(%a, %b, %e) <{{dimension_map = array<i64: 0>}}>
          : ({TABLE}, {IDS}, {ROWS}) -> {ROWS}"""),
    "torch.aten.embedding": torch_function([TORCH_TABLE, TORCH_IDS], [TORCH_ROWS], f"""
      %r0 = "torch.aten.embedding"(%a, %b, %dim, %yes, %yes)
          : ({TORCH_TABLE}, {TORCH_IDS}, !torch.int, !torch.bool, !torch.bool) -> {TORCH_ROWS}"""),
    "linalg.generic": function([TABLE, IDS], [ROWS], f"""
      %zero = arith.constant 0 : i32
      %rows = arith.constant 6 : index
      %e = tensor.empty() : {ROWS}
      %r0 = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
          iterator_types = ["parallel", "parallel"]}} ins(%b : {IDS}) outs(%e : {ROWS}) {{
      ^bb0(%id: i32, %unused: f32):
        %row = arith.index_cast %id : i32 to index
        %column = linalg.index 1 : index
        %high = arith.cmpi slt, %row, %rows : index
        cf.assert %high, "too large"
        %low = arith.cmpi sge, %id, %zero : i32
        cf.assert %low, "negative"
        %x = tensor.extract %a[%row, %column] : {TABLE}
        linalg.yield %x : f32
      }} -> {ROWS}"""),
    "chlo.top_k": function([SCORES], [VALUES, INDICES], f"""
      %r0, %r1 = "chlo.top_k"(%a) <{{k = 3 : i64}}> : {TOP_K}"""),
    "stablehlo.composite": function([SCORES], [VALUES, INDICES], f"""
      %r0, %r1 = "stablehlo.composite"(%a)
          <{{name = "chlo.top_k", composite_attributes = {{k = 3 : i64}}, decomposition = @slow}}> : {TOP_K}""")
    + function([SCORES], [VALUES, INDICES], f'%r0, %r1 = "stablehlo.other"(%a) : {TOP_K}').replace("@f", "private @slow"),
    "stablehlo.custom_call": function([SCORES], [VALUES, INDICES], f"""
      %r0, %r1 = "stablehlo.custom_call"(%a) <{{call_target_name = "mhlo.topk"}}>
          {{mhlo.attributes = {{k = 3 : i64, largest = true}}}} : {TOP_K}"""),
    "torch.aten.topk": torch_function([TORCH_SCORES], TORCH_RESULTS, f"""
      %r0, %r1 = "torch.aten.topk"(%a, %k, %dim, %yes, %yes)
          : ({TORCH_SCORES}, !torch.int, !torch.int, !torch.bool, !torch.bool) -> ({", ".join(TORCH_RESULTS)})"""),
    "torch.aten.sort": torch_function([TORCH_SCORES], TORCH_RESULTS, f"""
      %s:2 = "torch.aten.sort"(%a, %dim, %yes)
          : ({TORCH_SCORES}, !torch.int, !torch.bool) -> ({TORCH_SCORES}, !torch.vtensor<[5,8],si64>)
      {torch_slice(0, "f32")} {torch_slice(1, "si64")}"""),
    "tm_tensor.sort": function([SCORES], [VALUES, INDICES], f"""
      %e = tensor.empty() : tensor<5x8xi32>
      %iota = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>],
          iterator_types = ["parallel", "parallel"]}} outs(%e : tensor<5x8xi32>) {{
      ^bb0(%unused: i32):
        %j = linalg.index 1 : index
        %position = arith.index_cast %j : index to i32
        linalg.yield %position : i32
      }} -> tensor<5x8xi32>
      %s:2 = "tm_tensor.sort"(%a, %iota) <{{dimension = 1 : i64}}> ({{
      ^bb0(%x: f32, %y: f32, %i: i32, %j: i32):
        %c = arith.cmpf oge, %x, %y : f32
        "tm_tensor.yield"(%c) : (i1) -> ()
      }}) : ({SCORES}, tensor<5x8xi32>) -> ({SCORES}, tensor<5x8xi32>)
      %r0 = tensor.extract_slice %s#0[0, 0] [5, 3] [1, 1] : {SCORES} to {VALUES}
      %r1 = tensor.extract_slice %s#1[0, 0] [5, 3] [1, 1] : tensor<5x8xi32> to {INDICES}"""),
    "iree_linalg_ext.topk": function([SCORES], [VALUES, INDICES], f"""
      %worst = arith.constant 0xFF800000 : f32
      %e = tensor.empty() : {VALUES}
      %v = linalg.fill ins(%worst : f32) outs(%e : {VALUES}) -> {VALUES}
      %i = arith.constant dense<1> : {INDICES}
      %r0, %r1 = "iree_linalg_ext.topk"(%a, %v, %i) <{{dimension = 1 : i64}}> ({{
      ^bb0(%x: f32, %y: f32):
        %c = arith.cmpf ogt, %x, %y : f32
        "iree_linalg_ext.yield"(%c) : (i1) -> ()
      }}) : ({SCORES}, {VALUES}, {INDICES}) -> ({VALUES}, {INDICES})"""),
}  # fmt: skip
