"""One small call of every differentiable public op, at a point where it is smooth."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.basics.dtypes import float32
from workbench.checks.arrays import Floats
from workbench.tensors.tensor import Tensor


class Sample:
    """A call of the op at `path`, such as "exp", "linalg.inv" or "Tensor.view".

    `before` is applied to the first argument and `after` to the result, where the op is smooth
    only with them. An op that `is_flat` has its input added to its result, since a gradient of 0
    has no size for an error to be relative to.
    """

    def __init__(
        self,
        path: str,
        *arguments: Any,
        before: Callable[[Tensor], Tensor] | None = None,
        after: Callable[[Any], Any] | None = None,
        is_flat: bool = False,
        takes_float16: bool = True,
        **keywords: Any,
    ) -> None:
        self.path, self.arguments, self.keywords = path, arguments, keywords
        self.before, self.after = before, after
        self.is_flat, self.takes_float16 = is_flat, takes_float16


def values(*shape: int, low: float = -1.9, high: float = 1.9, start: int = 0) -> Floats:
    """Steps of the golden ratio around the range: well apart, and in no simple order."""
    fractions = (np.arange(start, start + math.prod(shape)) * 0.618034 + 0.31) % 1
    return np.reshape(low + (high - low) * fractions, shape)


def _symmetric(matrix: Tensor) -> Tensor:
    """Some ops read one triangle, but give the gradient for a matrix that stays symmetric."""
    return (matrix + matrix.mT) / 2


def _signless(factors: tuple[Tensor, ...]) -> list[Tensor]:
    """A unit vector and its negative are equally right."""
    return [factor * factor for factor in factors]


def _each(paths: str, *arguments: Any, **keywords: Any) -> list[Sample]:
    return [Sample(path, *arguments, **keywords) for path in paths.split()]


def _decompositions(paths: str, *others: Any, **keywords: Any) -> list[Sample]:
    return _each(paths, REGULAR, *others, takes_float16=False, **keywords)


def _layers(names: str, *arguments: Any, **keywords: Any) -> list[Sample]:
    return [Sample(f"nn.functional.{name}", *arguments, **keywords) for name in names.split()]


X, Y, Z = values(2, 3), values(2, 3, start=7), values(2, 3, start=16)
ROW, PAIR, TALL = values(3, start=25), values(2, start=30), values(3, 2, start=33)
POSITIVE, PROBABILITIES = values(2, 3, low=0.5, high=2.0, start=3), values(2, 3, low=0.2, high=0.8)
REGULAR = values(3, 3, low=-0.5, high=0.5) + np.diag([1.5, 3.0, 4.5])
SIGNAL, IMAGE = values(1, 2, 4), values(1, 1, 3, 4)
MASK = np.array([[True, False, True], [False, False, True]])
COLUMNS, CLASSES = np.array([[2, 0], [1, 2]]), np.array([2, 0])
REPEATED = np.array([2, 0, 2])  # Gradients must add up where an index comes twice.

POINTWISE = [
    *_each("neg exp expm1 square sigmoid erf sin cos atan sinh cosh tanh", X),
    *_each("abs relu nan_to_num Tensor.__pos__", X),
    *_each("sign trunc floor ceil round", X, is_flat=True),
    *_each("log log1p log2 log10 sqrt rsqrt reciprocal", POSITIVE),
    *_each("tan asin acos", PROBABILITIES),
    *_each("clamp_min clamp_max", X, 0.25),
    Sample("clamp", X, -0.5, 1.0),
    *_each("add sub mul atan2 logaddexp maximum minimum", X, ROW),
    *_each("div remainder", X, POSITIVE),
    Sample("floor_divide", X, 0.7, is_flat=True),
    Sample("pow", POSITIVE, ROW),
    *_each("lerp addcmul addcdiv", X, Y, POSITIVE),
    Sample("where", MASK, X, ROW),
    Sample("Tensor.where", X, MASK, ROW),
    Sample("masked_fill", X, MASK, 2.0),
]
CONVERSIONS = [
    *_each("clone Tensor.float Tensor.double Tensor.contiguous", X),
    Sample("Tensor.half", PAIR),
    *_each("Tensor.to Tensor.type", X, float32),
    *_each("Tensor.type_as Tensor.copy_", X, Y),
    Sample("Tensor.fill_", X, values()),
    Sample("Tensor.zero_", X, is_flat=True),
]
ALONG_DIMS = [
    *_each("sum mean var std var_mean std_mean prod cumsum cumprod", X, 1),
    *_each("softmax log_softmax logsumexp amax amin max min median sort", X, 1),
    *_each("cov norm linalg.norm linalg.vector_norm diff", X),
    Sample("topk", X, 2),
    Sample("cdist", X, Y),
    Sample("Tensor.sum_to_size", X, 1, 3),
]
SHAPES = [
    *_each("reshape Tensor.reshape Tensor.view", X, (3, 2)),
    *_each("Tensor.view_as Tensor.reshape_as", X, TALL),
    *_each("flatten ravel t Tensor.T Tensor.mT unbind", X),
    Sample("squeeze", SIGNAL),
    *_each("unsqueeze roll", X, 1),
    *_each("permute Tensor.permute", SIGNAL, (2, 0, 1)),
    *_each("transpose swapaxes movedim", SIGNAL, 1, 2),
    *_each("broadcast_to Tensor.expand tile Tensor.repeat", ROW, (2, 3)),
    *_each("flip Tensor.flip", X, (1,)),
    *_each("split chunk repeat_interleave", X, 2, 1),
    *_each("cat stack hstack vstack column_stack", [X, Y]),
    *_each("Tensor.expand_as broadcast_tensors", ROW, X),
    Sample("meshgrid", ROW, PAIR, indexing="ij"),
    Sample("unflatten", SIGNAL, 2, (2, 2)),
    Sample("narrow", X, 1, 1, 2),
    Sample("select", X, 1, 2),
    Sample("Tensor.unfold", X, 1, 2, 1),
]
INDEXING = [
    Sample("Tensor.__getitem__", ROW, REPEATED),
    Sample("Tensor.__setitem__", X, 1, ROW),
    Sample("gather", X, 1, COLUMNS),
    Sample("take_along_dim", X, COLUMNS, 1),
    Sample("index_select", X, 1, REPEATED),
    Sample("index_add", X, 1, REPEATED, Y),
    *_each("scatter scatter_add", X, 1, COLUMNS, values(2, 2)),
    Sample("masked_select", X, MASK),
]
MATRICES = [
    *_each("matmul mm", X, TALL),
    *_each("tril triu diag diagonal trace", X),
    Sample("bmm", X[None], TALL[None]),
    Sample("mv", X, ROW),
    Sample("dot", ROW, X[0]),
    Sample("outer", ROW, PAIR),
    Sample("addmm", PAIR, X, TALL),
    Sample("einsum", "ij,jk->ki", X, TALL),
    Sample("diag_embed", ROW),
]
DECOMPOSITIONS = [
    *_decompositions("inverse det linalg.inv linalg.det linalg.slogdet linalg.qr linalg.svdvals"),
    *_decompositions("linalg.cholesky linalg.eigvalsh", before=_symmetric),
    *_decompositions("linalg.eigh", before=_symmetric, after=_signless),
    *_decompositions("linalg.svd", after=_signless),
    *_decompositions("linalg.solve", ROW),
]
LAYERS = [
    *_layers("relu leaky_relu elu gelu silu softplus logsigmoid sigmoid tanh normalize", X),
    *_layers("softmax log_softmax", X, 1),
    *_layers("glu", SIGNAL),
    *_layers("linear", X, Y, PAIR),
    *_layers("embedding", REPEATED, TALL),
    # With any element dropped they would be random.
    *_layers("dropout dropout2d", IMAGE, training=False),
    *_layers("pad", X, (1, 2)),
    *_layers("scaled_dot_product_attention", X[None], Y[None], Z[None]),
    *_layers("conv1d", SIGNAL, values(2, 2, 2, start=9), PAIR),
    *_layers("conv2d", IMAGE, values(2, 1, 2, 2, start=13), PAIR),
    *_layers("max_pool1d", SIGNAL, 2),
    *_layers("max_pool2d avg_pool2d adaptive_avg_pool2d", IMAGE, 2),
    *_layers("layer_norm", X, (3,), ROW, Y[0]),
    *_layers("rms_norm", X, (3,), ROW),
    *_layers("group_norm", SIGNAL, 1, PAIR, Y[0, :2]),
    *_layers("batch_norm", values(4, 2), None, None, PAIR, Y[0, :2], True),
    *_layers("nll_loss cross_entropy", X, CLASSES),
    *_layers("mse_loss l1_loss smooth_l1_loss", X, Y),
    *_layers("binary_cross_entropy", PROBABILITIES, POSITIVE / 2.5),
    *_layers("binary_cross_entropy_with_logits", X, PROBABILITIES),
]
SAMPLES = [
    *POINTWISE,
    *CONVERSIONS,
    *ALONG_DIMS,
    *SHAPES,
    *INDEXING,
    *MATRICES,
    *DECOMPOSITIONS,
    *LAYERS,
]
