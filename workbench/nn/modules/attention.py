"""Attention with several heads."""

import math

from workbench.backends.protocol import Shape
from workbench.basics.dtypes import DTypeLike
from workbench.basics.placement import DeviceLike
from workbench.nn import functional as F
from workbench.nn import init
from workbench.nn.functional.arguments import require_probability
from workbench.nn.functional.attention import additive_mask, attention_weights
from workbench.nn.modules.affine import Linear
from workbench.nn.modules.construction import new_parameter
from workbench.nn.modules.module import Module
from workbench.ops.arguments import require_tensor
from workbench.tensors.tensor import Tensor

_NAME = "MultiheadAttention"
_SEPARATE_WEIGHTS = ("q_proj_weight", "k_proj_weight", "v_proj_weight")


class MultiheadAttention(Module):
    """Projects queries, keys and values, lets each head attend, and mixes the heads' results.

    Sequences are (length, batch, features), or with `batch_first` (batch, length, features). A bool
    mask is True where a key is hidden: the opposite of `scaled_dot_product_attention`'s.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        if add_bias_kv or add_zero_attn:
            raise NotImplementedError(
                f"{_NAME}: add_bias_kv and add_zero_attn are not supported; append the extra "
                "key and value to the sequences instead"
            )
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(f"{_NAME}: num_heads={num_heads} must divide embed_dim={embed_dim}")
        require_probability(_NAME, "dropout", dropout)
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first = dropout, batch_first

        def register(name: str, wanted: bool, *shape: int) -> None:
            parameter = new_parameter(self, shape, device, dtype) if wanted else None
            self.register_parameter(name, parameter)

        widths = (embed_dim, self.kdim, self.vdim)
        is_packed = len(set(widths)) == 1
        register("in_proj_weight", is_packed, 3 * embed_dim, embed_dim)
        for name, width in zip(_SEPARATE_WEIGHTS, widths, strict=True):
            register(name, not is_packed, embed_dim, width)
        register("in_proj_bias", bias, 3 * embed_dim)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)

        for parameter in self.parameters(recurse=False):
            if parameter.ndim == 2:
                init.xavier_uniform_(parameter)
        if bias:
            init.zeros_(self.out_proj.bias)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The result, shaped like `query`, and the attention weights if they are needed."""
        self._check_sequences(query, key, value)
        q, k, v = map(self._heads, self._projections(query, key, value))
        bias = self._bias(q, k, attn_mask, key_padding_mask, is_batched=query.ndim == 3)
        weights = attention_weights(_NAME, q, k, bias, is_causal, 1 / math.sqrt(self.head_dim))
        weights = F.dropout(weights, self.dropout, self.training).to(query.dtype)

        is_length_first = query.ndim == 3 and not self.batch_first
        mixed = (weights @ v).permute((2, 0, 1, 3) if is_length_first else (0, 2, 1, 3))
        output = self.out_proj(mixed.reshape(query.shape))
        if not need_weights:
            return output, None
        weights = weights.mean(1) if average_attn_weights else weights
        return output, weights if query.ndim == 3 else weights[0]

    def _check_sequences(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        q, k, v = (require_tensor(_NAME, x).shape for x in (query, key, value))
        batch = 0 if self.batch_first else 1
        if not (
            len(q) == len(k) in (2, 3)
            and k[:-1] == v[:-1]
            and (q[-1], k[-1], v[-1]) == (self.embed_dim, self.kdim, self.vdim)
            and (len(q) == 2 or q[batch] == k[batch])
        ):
            layout = "batch, length" if self.batch_first else "length, batch"
            raise RuntimeError(
                f"{_NAME}: got query {q}, key {k} and value {v}. With batch_first="
                f"{self.batch_first} each is ({layout}, features), with {self.embed_dim}, "
                f"{self.kdim} and {self.vdim} features, and key and value are equally long"
            )

    def _projections(self, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, ...]:
        packed, bias = self.in_proj_weight, self.in_proj_bias
        if packed is None:
            weights = [getattr(self, name) for name in _SEPARATE_WEIGHTS]
        elif query is key is value:  # One product serves all three.
            return F.linear(query, packed, bias).chunk(3, -1)
        else:
            weights = packed.chunk(3)
        biases = [None] * 3 if bias is None else bias.chunk(3)
        return tuple(map(F.linear, (query, key, value), weights, biases))

    def _heads(self, x: Tensor) -> Tensor:
        """A sequence as (batch, heads, length, features)."""
        if x.ndim == 2:
            return x.reshape(1, len(x), self.num_heads, self.head_dim).permute(0, 2, 1, 3)
        split = x.reshape(*x.shape[:2], self.num_heads, self.head_dim)
        return split.permute((0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3))

    def _bias(
        self,
        q: Tensor,
        k: Tensor,
        attn_mask: Tensor | None,
        key_padding_mask: Tensor | None,
        is_batched: bool,
    ) -> Tensor | None:
        """What both masks add to scores of shape (batch, heads, queries, keys)."""
        (batch, heads, queries, _), keys, bias = q.shape, k.shape[2], None
        if attn_mask is not None:
            _check_mask("attn_mask", attn_mask, (queries, keys), (batch * heads, queries, keys))
            bias = additive_mask(_NAME, attn_mask, q, hides=True)
            bias = bias if bias.ndim == 2 else bias.reshape(batch, heads, queries, keys)
        if key_padding_mask is not None:
            shape = (batch, keys) if is_batched else (keys,)
            _check_mask("key_padding_mask", key_padding_mask, shape)
            padding = additive_mask(_NAME, key_padding_mask, q, hides=True)
            padding = padding.reshape(batch, 1, 1, keys)
            bias = padding if bias is None else bias + padding
        return bias


def _check_mask(name: str, mask: Tensor, *shapes: Shape) -> None:
    if require_tensor(_NAME, mask).shape not in shapes:
        expected = " or ".join(map(str, shapes))
        raise RuntimeError(f"{_NAME}: {name} has shape {mask.shape}, but must have {expected}")
