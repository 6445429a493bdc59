"""Small, randomly initialised models from other people's packages, and a way to spoil each.

A `Model` is called as its users call it. `plant(path, fault)` gives the same model with `fault`
applied to the output of one module.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
import torch
import transformers as hf
from flax import nnx
from torch import nn

Fault = Callable[[Any], Any]
TEXT = {"vocab_size": 50, "num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 16}
DECODER = TEXT | {"intermediate_size": 24, "num_key_value_heads": 2}


def on_first(fault: Fault, output: Any) -> Any:
    """Attention and recurrent layers return more than their result."""
    return (fault(output[0]), *output[1:]) if type(output) is tuple else fault(output)


class TorchModel:
    library = "torch"

    def __init__(self, module: nn.Module, *inputs: Any, **kwargs: Any) -> None:
        self.function, self.inputs, self.kwargs = module, inputs, kwargs

    def paths(self) -> list[str]:
        """Those of the modules that are called, and give a float tensor first."""
        found, module = [], copy.deepcopy(self.function)

        def note(path: str, _module: Any, _inputs: Any, output: Any) -> None:
            first = output[0] if type(output) is tuple else output
            if isinstance(first, torch.Tensor) and first.requires_grad:
                found.append(path)

        for path, each in list(module.named_modules())[1:]:
            each.register_forward_hook(partial(note, path))
        module(*self.inputs, **self.kwargs)
        return list(dict.fromkeys(found))

    def plant(self, path: str, fault: Fault) -> "TorchModel":
        module = copy.deepcopy(self.function)
        module.get_submodule(path).register_forward_hook(lambda _, __, y: on_first(fault, y))
        return TorchModel(module, *self.inputs, **self.kwargs)

    def gradients(self) -> list[np.ndarray]:
        """By the library's own autograd, of a fixed random sum of the outputs."""
        module = copy.deepcopy(self.function)
        result = module(*self.inputs, **self.kwargs)
        outputs = (
            result.values() if isinstance(result, dict) else torch.utils._pytree.tree_leaves(result)
        )
        floats = [y for y in outputs if isinstance(y, torch.Tensor) and y.is_floating_point()]
        weights = np.random.default_rng(0)
        total = sum((y * torch.tensor(weights.normal(size=y.shape))).sum() for y in floats)
        if total.requires_grad:
            total.backward()
        return [
            np.zeros(p.shape) if p.grad is None else p.grad.numpy() for p in module.parameters()
        ]


class JaxModel:
    library = "jax"
    function: Any
    inputs: tuple[Any, ...]

    @property
    def kwargs(self) -> dict[str, Any]:
        return {}

    def gradients(self) -> list[np.ndarray]:
        def total(weights: Any) -> Any:
            y = self.function(weights, *self.inputs[1:])
            return (y * np.random.default_rng(0).normal(size=y.shape)).sum()

        return list(map(np.asarray, jax.tree.leaves(eqx.filter_grad(total)(self.inputs[0]))))


class LinenModel(JaxModel):
    def __init__(self, module: linen.Module, x: Any, seed: int) -> None:
        self.function, self.inputs = module.apply, (module.init(jax.random.key(seed), x), x)

    def _with(self, change: Callable[[str, Any], Any]) -> "LinenModel":
        def intercept(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
            y = method(*args, **kwargs)
            return (
                change(".".join(context.module.path), y) if context.method_name == "__call__" else y
            )

        def function(variables: Any, x: Any) -> Any:
            with linen.intercept_methods(intercept):
                return self.function(variables, x)

        changed = copy.copy(self)
        changed.function = function
        return changed

    def paths(self) -> list[str]:
        found = []
        self._with(lambda path, y: found.append(path) or y).function(*self.inputs)
        return list(filter(None, dict.fromkeys(found)))

    def plant(self, path: str, fault: Fault) -> "LinenModel":
        return self._with(lambda at, y: fault(y) if at == path else y)


class _Spoilt:
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.fault(self.inner(*args, **kwargs))


class SpoiltEquinox(_Spoilt, eqx.Module):
    inner: Any
    fault: Fault = eqx.field(static=True)


class SpoiltNnx(_Spoilt, nnx.Module):
    def __init__(self, inner: Any, fault: Fault) -> None:
        self.inner, self.fault = inner, fault


class TreeModel(JaxModel):
    """One of Equinox or NNX, which is passed to the function as its first input."""

    def __init__(self, function: Any, module: Any, x: Any, paths: list[str]) -> None:
        self.function, self.inputs, self._paths = function, (module, x), paths

    def paths(self) -> list[str]:
        return self._paths

    def plant(self, path: str, fault: Fault) -> "TreeModel":
        def follow(module: Any, keys: list[str]) -> Any:
            for key in keys:
                module = module[int(key)] if key.isdigit() else getattr(module, key)
            return module

        (module, x), keys = self.inputs, path.split(".")
        if isinstance(module, eqx.Module):
            spoilt = SpoiltEquinox(follow(module, keys), fault)
            module = eqx.tree_at(partial(follow, keys=keys), module, spoilt)
        else:
            module = nnx.clone(module)
            setattr(follow(module, keys[:-1]), keys[-1], SpoiltNnx(follow(module, keys), fault))
        return TreeModel(self.function, module, x, self._paths)


class LinenEncoder(linen.Module):
    @linen.compact
    def __call__(self, tokens: Any) -> Any:
        x = linen.Embed(20, 8)(tokens)
        for _ in range(2):
            x += linen.MultiHeadDotProductAttention(2)(linen.LayerNorm()(x))
            x += linen.Dense(8)(linen.gelu(linen.Dense(12)(linen.RMSNorm()(x))))
        return linen.log_softmax(linen.Dense(20)(x))


class NnxConvNet(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.first, self.second = (
            nnx.Conv(2, 4, (3, 3), rngs=rngs),
            nnx.Conv(4, 4, (3, 3), rngs=rngs),
        )
        self.norm, self.head = nnx.GroupNorm(4, 2, rngs=rngs), nnx.Linear(36, 3, rngs=rngs)

    def __call__(self, x: Any) -> Any:
        x = nnx.max_pool(nnx.relu(self.norm(self.first(x))), (2, 2), (2, 2))
        return self.head(nnx.relu(self.second(x)).reshape(len(x), -1))


class EquinoxReader(eqx.Module):
    cell: Any
    attention: Any
    mlp: Any

    def __init__(self, key: Any) -> None:
        keys = jax.random.split(key, 3)
        self.cell = eqx.nn.GRUCell(4, 8, key=keys[0])
        self.attention = eqx.nn.MultiheadAttention(2, 8, key=keys[1])
        self.mlp = eqx.nn.MLP(8, 3, 8, 2, key=keys[2])

    def __call__(self, xs: Any) -> Any:
        _, states = jax.lax.scan(lambda h, x: (self.cell(x, h),) * 2, jnp.zeros(8), xs)
        return jax.vmap(self.mlp)(self.attention(states, states, states))


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.lstm = nn.Embedding(20, 6), nn.LSTM(6, 5, 2, bidirectional=True)
        self.head = nn.Sequential(nn.Linear(10, 8), nn.PReLU(), nn.Linear(8, 4), nn.LogSoftmax(-1))

    def forward(self, tokens: Any) -> Any:
        return self.head(self.lstm(self.embed(tokens))[0])


def architectures(seed: int) -> dict[str, Callable[[], Any]]:
    torch.manual_seed(seed)
    ids, images = torch.randint(3, 20, (2, 6)), torch.randn(3, 3, 16, 16)
    labels, key = torch.tensor([0, 1, 1]), jax.random.key(seed)

    def text(model: Any, config: Any) -> TorchModel:
        mask = torch.ones_like(ids)
        return TorchModel(model(config).eval(), input_ids=ids, attention_mask=mask, labels=ids)

    small_t5 = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 1, "num_heads": 2}
    small_vit = TEXT | {"intermediate_size": 24, "image_size": 16, "patch_size": 8}
    small_resnet = {"embedding_size": 4, "hidden_sizes": [8, 16], "depths": [1, 1]}
    nnx_paths = ["first", "second", "norm", "head"]
    equinox_paths = ["cell", "attention", "mlp", *(f"mlp.layers.{i}" for i in range(3))]
    equinox_paths += [f"attention.{each}_proj" for each in ("query", "key", "value", "output")]
    return {
        "Llama": lambda: text(hf.LlamaForCausalLM, hf.LlamaConfig(**DECODER)),
        "GPT-2": lambda: text(hf.GPT2LMHeadModel, hf.GPT2Config(**TEXT, n_positions=16)),
        "BERT": lambda: text(hf.BertForMaskedLM, hf.BertConfig(**TEXT, intermediate_size=24)),
        "T5": lambda: text(
            hf.T5ForConditionalGeneration,
            hf.T5Config(vocab_size=50, decoder_start_token_id=0, **small_t5),
        ),
        "Mixtral": lambda: text(
            hf.MixtralForCausalLM,
            hf.MixtralConfig(**DECODER, num_local_experts=3, experts_implementation="eager"),
        ),
        "Mamba": lambda: text(hf.MambaForCausalLM, hf.MambaConfig(**TEXT, state_size=4)),
        "ViT": lambda: TorchModel(
            hf.ViTForImageClassification(hf.ViTConfig(**small_vit)).eval(), images, labels=labels
        ),
        "ResNet, training": lambda: TorchModel(
            hf.ResNetForImageClassification(hf.ResNetConfig(**small_resnet)), images, labels=labels
        ),
        "nn.Transformer": lambda: TorchModel(
            nn.Transformer(8, 2, 1, 1, 16, dropout=0, batch_first=True), *torch.randn(2, 2, 4, 8)
        ),
        "nn.LSTM tagger": lambda: TorchModel(Tagger(), ids),
        "Linen encoder": lambda: LinenModel(LinenEncoder(), jnp.asarray(ids.numpy()), seed),
        "NNX convnet": lambda: TreeModel(
            lambda net, x: net(x),
            NnxConvNet(nnx.Rngs(seed)),
            jax.random.normal(key, (2, 6, 6, 2)),
            nnx_paths,
        ),
        "Equinox GRU, jit": lambda: TreeModel(
            eqx.filter_jit(lambda net, x: net(x)),
            EquinoxReader(key),
            jax.random.normal(key, (5, 4)),
            equinox_paths,
        ),
    }
