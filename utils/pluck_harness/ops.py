"""The text of a program that holds one op, as the function @f."""

from __future__ import annotations

from collections.abc import Mapping

from .types import Type


def function(
    op: str,
    operands: Mapping[str, Type],
    clauses: str,
    named: Mapping[str, Type | None],
    results: list[Type],
    in_place: int = 0,
) -> str:
    """`named` are the clauses that take a value. Those that are None are left out.

    The first `in_place` results take the places of the first operands.
    """
    present = {name: kind for name, kind in named.items() if kind}
    declared = [f"%{name}: {kind}" for name, kind in {**operands, **present}.items()]
    for i in range(in_place):
        declared[i] += f" {{pluck.in_place = {i}}}"
    arguments = ", ".join(declared)
    values = [f"{n}(%{n})" if t.shape is None else f"{n}(%{n} : {t})" for n, t in present.items()]
    # k and rows are required, so they come first either way.
    required = sum(name in ("k", "rows") for name in present)
    listed = [*values[:required], clauses, *values[required:]]
    names = ", ".join(f"%r{i}" for i in range(len(results)))
    types = ", ".join(map(str, results))
    return (
        f"func.func @f({arguments}) -> ({types}) {{\n"
        f"  {names} = pluck.{op} {', '.join('%' + name for name in operands)} {' '.join(listed)}\n"
        f"      : {', '.join(map(str, operands.values()))} -> {types}\n"
        f"  return {names} : {types}\n}}\n"
    )


def top_k(
    scores: Type,
    k: int | None,
    clauses: str = "",
    *,
    index: str = "i32",
    dim: int = -1,
    starts: Type | None = None,
    lengths: Type | None = None,
) -> str:
    """Takes the scores, then k if it is None here, then the starts and lengths."""
    shape = list(scores.sizes)
    shape[dim] = k
    results = [Type(scores.element, tuple(shape)), Type(index, tuple(shape))]
    named = {"k": Type("index") if k is None else None, "starts": starts, "lengths": lengths}
    clauses = f"{'' if k is None else f'k({k})'} {clauses} dim({dim})"
    return function("top_k", {"scores": scores}, clauses, named, results)


def embedding_lookup(table: Type, ids: Type, clauses: str = "", *, offset: bool = False) -> str:
    """With `offset`, it is a third argument."""
    rows = Type(table.element, (*ids.sizes, table.sizes[1]))
    named = {"offset": Type("index") if offset else None}
    return function("embedding_lookup", {"table": table, "ids": ids}, clauses, named, [rows])


def moe_re_routing(
    tokens: Type, counts: Type, clauses: str = "", *, index: str = "i32", scales: Type | None = None
) -> str:
    results = [tokens, Type(index, tokens.sizes[:1]), Type(counts.element, counts.sizes[1:])]
    operands = {"tokens": tokens, "counts": counts}
    results += [scales] if scales else []
    return function("moe_re_routing", operands, clauses, {"scales": scales}, results)


def _attention_results(q: Type, v: Type, lse: bool) -> list[Type]:
    out = Type(q.element, (*q.sizes[:3], v.sizes[3]))
    return [out, Type("f64" if q.element == "f64" else "f32", q.sizes[:3])][: 1 + lse]


def sparse_attention(
    q: Type,
    k: Type,
    v: Type,
    offsets: Type,
    columns: Type,
    clauses: str = "",
    *,
    key_padding_mask: Type | None = None,
    attn_mask: Type | None = None,
    sinks: Type | None = None,
    lse: bool = True,
) -> str:
    operands = {"q": q, "keys": k, "v": v, "offsets": offsets, "columns": columns}
    named = {"key_padding_mask": key_padding_mask, "attn_mask": attn_mask, "sinks": sinks}
    return function("sparse_attention", operands, clauses, named, _attention_results(q, v, lse))


def selected_attention(
    q: Type,
    k: Type,
    v: Type,
    indices: Type,
    clauses: str = "",
    *,
    sinks: Type | None = None,
    lse: bool = True,
) -> str:
    operands = {"q": q, "keys": k, "v": v, "indices": indices}
    results = _attention_results(q, v, lse)
    return function("selected_attention", operands, clauses, {"sinks": sinks}, results)


def latent_attention(q: Type, k: Type, v: Type, indices: Type, *, lse: bool = True) -> str:
    """The values are the first columns of k. Takes their width last, if that is dynamic."""
    sizes = [f"%size{i}" if size is None else str(size) for i, size in enumerate(v.sizes)]
    steps = "".join(
        f"  %c{i} = arith.constant {i} : index\n  %size{i} = tensor.dim %keys, %c{i} : {k}\n"
        for i in range(3)
    )
    box = f"[0, 0, 0, 0] [{', '.join(sizes)}] [1, 1, 1, 1]"
    steps += f"  %v = tensor.extract_slice %keys{box} : {k} to {v}\n"
    head, body = selected_attention(q, k, v, indices, lse=lse).split("\n", 1)
    head = head.replace(f", %v: {v}", "").replace(
        ") ->", ", %size3: index" * (v.sizes[3] is None) + ") ->"
    )
    return f"{head}\n{steps}{body}"


def sparse_attention_grad(
    q: Type,
    k: Type,
    v: Type,
    offsets: Type,
    columns: Type,
    out: Type,
    lse: Type,
    d_out: Type,
    clauses: str = "",
    *,
    key_padding_mask: Type | None = None,
    attn_mask: Type | None = None,
    lse_grad: Type | None = None,
    sinks: Type | None = None,
) -> str:
    operands = {"q": q, "keys": k, "v": v, "offsets": offsets, "columns": columns}
    operands |= {"out": out, "lse": lse, "d_out": d_out}
    named = {"key_padding_mask": key_padding_mask, "attn_mask": attn_mask, "lse_grad": lse_grad}
    return function("sparse_attention_grad", operands, clauses, named | {"sinks": sinks}, [q, k, v])


def spell(**clauses: object) -> str:
    """Literal clauses. True is a bare keyword, and None and False are left out."""
    present = {n: v for n, v in clauses.items() if v is not None and v is not False}
    return " ".join(name if v is True else f"{name}({v})" for name, v in present.items())


def sgd_step(table: Type, ids: Type, rate: float) -> str:
    """Takes the table, which it updates in place, the ids and their rows' gradients."""
    grad = Type(table.element, (ids.sizes[0], table.sizes[1]))
    return f"""func.func @f(%table: {table} {{pluck.in_place = 0}}, %ids: {ids}, %grad: {grad})
    -> {table} {{
  %c0 = arith.constant 0 : index
  %v = tensor.dim %table, %c0 : {table}
  %rows, %d, %count = pluck.embedding_lookup_sparse_grad %grad, %ids rows(%v)
      : {grad}, {ids} -> {ids}, {grad}, tensor<i64>
  %new = pluck.embedding_update %table, %rows, %d mode(add) scale({-rate})
      : {table}, {ids}, {grad} -> {table}
  return %new : {table}
}}
"""


def attention_step(q: Type, k: Type, offsets: Type, columns: Type, clauses: str = "") -> str:
    """Attention and then its gradient. Takes q, k, v, the pattern and d_out."""
    lse = Type("f64" if q.element == "f64" else "f32", q.sizes[:3])
    forward = f"{q}, {k}, {k}, {offsets}, {columns}"
    return f"""func.func @f(%q: {q}, %k: {k}, %v: {k}, %o: {offsets}, %c: {columns}, %d: {q})
    -> ({q}, {k}, {k}) {{
  %out, %lse = pluck.sparse_attention %q, %k, %v, %o, %c {clauses} : {forward} -> {q}, {lse}
  %dq, %dk, %dv = pluck.sparse_attention_grad %q, %k, %v, %o, %c, %out, %lse, %d {clauses}
      : {forward}, {q}, {lse}, {q} -> {q}, {k}, {k}
  return %dq, %dk, %dv : {q}, {k}, {k}
}}
"""
