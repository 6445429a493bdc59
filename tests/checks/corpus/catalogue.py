"""Which rule meets which data. Each wrong example has a correct twin on the same kind of data."""

from tests.checks.corpus import layers, linear, losses, statistics
from tests.checks.corpus.data import Data
from tests.checks.corpus.example import Example

PAIR = Data((2,))
SMALL = Data((4, 8))
TINY = Data((3, 10), scale=1e-6)
MILLI = Data((4, 8), scale=1e-3)
LARGE = Data((3, 10), scale=1e3)
SATURATING = Data((4, 8), scale=12)
OFFSET = Data((2, 20), offset=1e4)
TIES = Data((5, 6), pattern="ties")
CONSTANT_ROW = Data((4, 8), pattern="constant row")
MIXED = Data((7, 60), pattern="mixed scales")
BATCH = Data((64, 16))
THOUSAND = Data((1000,))
THOUSAND_TINY = Data((1000,), scale=1e-6)
THOUSAND_LARGE = Data((1000,), scale=1e3)
THOUSAND_OFFSET = Data((1000,), offset=1e4)
SPARSE = Data((1200,), pattern="zeros")
HUGE = Data((100_000,))

# For each rule: the data, and the mistakes to make on it.
PLAN = {
    statistics.Mean: {
        PAIR: "n_minus_one",
        SMALL: "undivided without_upstream",
        TINY: "negated",
        THOUSAND: "n_minus_one",
        THOUSAND_OFFSET: "n_minus_one",
        HUGE: "halved",
    },
    statistics.Var: {
        PAIR: "uncorrected",
        SMALL: "uncentred without_upstream",
        TINY: "uncorrected zeros",
        LARGE: "halved",
        OFFSET: "uncentred",
        MIXED: "uncorrected",
        THOUSAND: "uncorrected",
        THOUSAND_TINY: "uncorrected",
        THOUSAND_LARGE: "uncorrected",
        THOUSAND_OFFSET: "uncorrected",
        HUGE: "uncorrected",
    },
    statistics.Std: {
        PAIR: "uncorrected",
        SMALL: "negated",
        TINY: "stray_epsilon",
        LARGE: "without_upstream",
        OFFSET: "uncorrected",
        CONSTANT_ROW: "uncorrected",
        Data((40, 16), pattern="constant row"): "zeros",
        THOUSAND: "uncorrected",
        THOUSAND_TINY: "uncorrected",
        THOUSAND_OFFSET: "uncorrected",
        Data((100_000,), scale=1e3, offset=1e4): "halved",
    },
    statistics.Norm: {TINY: "halved", OFFSET: "", THOUSAND_LARGE: "without_upstream"},
    statistics.Max: {
        SMALL: "to_the_smallest",
        TIES: "halved",
        THOUSAND_OFFSET: "negated",
        Data((40, 16), pattern="constant row"): "",
    },
    statistics.LogSumExp: {TINY: "", LARGE: "without_upstream", OFFSET: "halved", THOUSAND: ""},
    statistics.CumSum: {SMALL: "not_reversed", THOUSAND_OFFSET: "not_reversed"},
    layers.LayerNorm: {
        Data((6, 3)): "constant_variance",
        SMALL: "constant_mean zeros epsilon_outside_root",
        TINY: "constant_mean",
        MILLI: "epsilon_outside_root",
        Data((4, 8), scale=0.05): "epsilon_outside_root",
        LARGE: "constant_statistics",
        OFFSET: "constant_variance",
        CONSTANT_ROW: "constant_mean",
        MIXED: "epsilon_outside_root",
        THOUSAND: "constant_variance",
        Data((100, 1000)): "constant_mean",
    },
    layers.BatchNorm: {
        Data((8, 3)): "constant_mean averaged_bias",
        Data((8, 3), scale=1e-2): "epsilon_outside_root",
        Data((16, 2), offset=1e4): "constant_variance",
        Data((64, 8), scale=1e3): "constant_variance",
    },
    layers.RmsNorm: {SMALL: "constant_spread", TINY: "", THOUSAND_OFFSET: "constant_spread"},
    layers.Softmax: {
        PAIR: "diagonal_only",
        SMALL: "constant_denominator zeros",
        TINY: "diagonal_only",
        SATURATING: "negated",
        OFFSET: "constant_denominator",
        THOUSAND: "diagonal_only",
        HUGE: "",
    },
    layers.LogSoftmax: {SMALL: "constant_denominator", LARGE: "constant_denominator", BATCH: ""},
    layers.Relu: {
        SMALL: "masks_by_upstream",
        TINY: "leaks",
        TIES: "without_upstream",
        SPARSE: "leaks",
        HUGE: "masks_by_upstream",
    },
    layers.Abs: {THOUSAND_TINY: "negated", SPARSE: ""},
    layers.Sigmoid: {
        SMALL: "applied_twice",
        TINY: "without_upstream",
        SATURATING: "halved",
        Data((12,), offset=12): "negated",
    },
    layers.Tanh: {SMALL: "not_squared", SATURATING: "zeros", Data((1000,), scale=30): "halved"},
    layers.Silu: {SMALL: "constant_gate", THOUSAND_LARGE: ""},
    layers.Staircase: {LARGE: "halved"},
    losses.SquaredError: {
        SMALL: "same_for_target divides_by_rows",
        TINY: "halved",
        THOUSAND_OFFSET: "without_upstream",
    },
    losses.Huber: {SMALL: "unclipped", THOUSAND_LARGE: "", TIES: ""},
    losses.Hinge: {TIES: "negated", THOUSAND: "zeros"},
    losses.CrossEntropy: {
        SMALL: "undivided without_labels",
        SATURATING: "negated",
        OFFSET: "without_upstream",
        Data((256, 10), scale=3): "undivided",
    },
    losses.LogisticLoss: {TINY: "negated", LARGE: "", Data((10_000,), scale=5): "halved"},
    losses.Entropy: {SMALL: "constant_logarithm", THOUSAND_TINY: "constant_logarithm"},
    linear.Linear: {
        Data((5, 4)): "weight_gradient_transposed weight_not_transposed averaged_bias",
        Data((5, 4), scale=1e-6): "weight_gradient_transposed",
        Data((5, 4), offset=1e4): "overwritten_bias",
        Data((64, 32)): "weight_gradient_transposed overwritten_bias",
    },
    linear.Gram: {Data((5, 4), scale=1e3): "one_factor_only", BATCH: "one_factor_only"},
    linear.Conv: {
        Data((5, 6)): "kernel_not_flipped kernel_gradient_flipped",
        Data((32, 32), scale=1e3): "kernel_gradient_flipped",
    },
    linear.Embedding: {
        Data((5, 3)): "overwritten averaged",
        Data((50, 16), scale=1e-6): "overwritten",
    },
    linear.Transpose: {Data((4, 4)): "reshaped", Data((40, 30), offset=1e4): "reshaped"},
    linear.Roll: {SMALL: "same_way", HUGE: "drops_the_end"},
}

CORRECT = [Example(rule, data) for rule, plan in PLAN.items() for data in plan]
WRONG = [
    Example(rule, data, method)
    for rule, plan in PLAN.items()
    for data, methods in plan.items()
    for method in methods.split()
]
# Correct rules at inputs where every element lies on a kink or a jump.
ON_KINKS = [
    Example(rule, Data(shape, scale=0, offset=value))
    for rule, value in [
        (layers.Relu, 0),
        (layers.Abs, 0),
        (layers.Staircase, 3),
        (losses.Hinge, 1),
        (statistics.Norm, 0),
        (statistics.Std, 2.5),
        (statistics.Std, 1e4),
        (statistics.Max, 1e-6),
        (statistics.Max, 1e4),
    ]
    for shape in [(2,), (3, 5), (1000,)]
]
