"""Attention, composed of products and a softmax so that each step shows in the graph."""

import math

import numpy as np

from workbench.basics.dtypes import bool_, float32
from workbench.nn.functional.arguments import check_parameter, float_input, require_input_device
from workbench.nn.functional.noise import dropout
from workbench.ops.arguments import broadcast_shape, require_tensor
from workbench.ops.operands import constant, widened
from workbench.ops.shape import broadcasts_to, reshaped
from workbench.tensors.tensor import Tensor


def additive_mask(caller: str, mask: Tensor, query: Tensor, *, hides: bool) -> Tensor:
    """What a mask adds to the scores: its own floats, or −∞ where its bools equal `hides`."""
    require_input_device(caller, "the mask", mask, query)
    if mask.dtype is bool_:
        return query._filled(0, ()).masked_fill(mask if hides else ~mask, -math.inf)
    if mask.dtype not in (query.dtype, float32):
        raise RuntimeError(
            f"{caller}: the mask is {mask.dtype.name}; it must be bool, or {query.dtype.name} "
            "like the query. Convert it with .bool()"
        )
    return mask


def attention_weights(
    caller: str, query: Tensor, key: Tensor, bias: Tensor | None, is_causal: bool, scale: float
) -> Tensor:
    """softmax(scale · Q @ Kᵀ + bias), and 0 for a query from which every key is hidden."""
    scores = (widened(query) * scale) @ widened(key).mT
    if bias is not None and not broadcasts_to(bias.shape, scores.shape):
        raise RuntimeError(
            f"{caller}: a mask of shape {bias.shape} does not broadcast to the scores' shape "
            f"{scores.shape}, which ends with (queries, keys)"
        )
    if is_causal:
        future = constant(~np.tri(query.shape[-2], key.shape[-2], dtype=bool), query)
        causal = additive_mask(caller, future, scores, hides=True)
        if bias is None:
            return (scores + causal).softmax(-1)
        bias = bias + causal
    if bias is None:
        return scores.softmax(-1)
    blind = (bias == -math.inf).all(-1, keepdim=True)  # Their softmax would be 0 / 0.
    return (scores + bias.masked_fill(blind, 0)).softmax(-1) * (~blind).to(scores.dtype)


def _share_heads(caller: str, x: Tensor, query: Tensor) -> Tensor:
    """Each head of `x`, repeated for the query heads that use it."""
    if min(x.ndim, query.ndim) < 3 or not x.shape[-3] or query.shape[-3] % x.shape[-3]:
        raise RuntimeError(
            f"{caller}: with enable_gqa, the heads (dim -3) of shape {x.shape} must divide those "
            f"of the query's {query.shape}"
        )
    *batch, heads, length, width = x.shape
    repeated = x.unsqueeze(-3).expand(*batch, heads, query.shape[-3] // heads, length, width)
    return reshaped(repeated, (*batch, query.shape[-3], length, width))


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(scale · Q @ Kᵀ) @ V, where `scale` defaults to 1 / √(features).

    A bool mask is True where a query may see a key, and a float one is added to the scores.
    """
    caller = "scaled_dot_product_attention"
    check_parameter(caller, "the key", require_tensor(caller, key), float_input(caller, query))
    check_parameter(caller, "the value", require_tensor(caller, value), query)
    q, k, v = query.shape, key.shape, value.shape
    if min(len(q), len(k), len(v)) < 2 or q[-1] != k[-1] or k[-2] != v[-2]:
        raise RuntimeError(
            f"{caller}: got shapes {q}, {k} and {v}; expected query (..., queries, features), "
            "key (..., keys, features) and value (..., keys, outputs)"
        )
    if enable_gqa:
        key, value = _share_heads(caller, key, query), _share_heads(caller, value, query)
    broadcast_shape(caller, q[:-2], key.shape[:-2], value.shape[:-2])
    bias = None if attn_mask is None else additive_mask(caller, attn_mask, query, hides=False)
    scale = 1 / math.sqrt(max(q[-1], 1)) if scale is None else scale
    weights = attention_weights(caller, query, key, bias, is_causal, scale)
    return (dropout(weights, dropout_p) @ widened(value)).to(query.dtype)
