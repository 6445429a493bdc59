"""Course code, written once as ordinary PyTorch, trains alike in both libraries.

In each recipe `torch` is whichever library is under test.
"""

import gc
import math
import subprocess
import sys

import numpy as np
import pytest

import workbench as wb


def mlp(torch, size):
    nn = torch.nn
    model = nn.Sequential(
        nn.Linear(4, 4 * size), nn.LayerNorm(4 * size), nn.ReLU(), nn.Linear(4 * size, 3)
    )
    x = np.random.default_rng(0).normal(size=(8 * size, 4)).astype("float32")
    return model, x, x[:, :3].argmax(1), lambda parameters: torch.optim.Adam(parameters, lr=0.02)


def cnn(torch, size):
    nn, F = torch.nn, torch.nn.functional

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv1 = nn.Conv2d(1, size + 1, 3, padding=1, bias=False)
            self.norm = nn.BatchNorm2d(size + 1)
            self.conv2 = nn.Conv2d(size + 1, 4, 2)
            self.fc = nn.Linear(4, 2)

        def forward(self, x):
            x = F.max_pool2d(F.relu(self.norm(self.conv1(x))), 2)
            x = F.avg_pool2d(torch.tanh(self.conv2(x)), 2)
            return self.fc(x.view(x.size(0), -1))

    labels = np.arange(8 * size) % 2
    images = np.random.default_rng(0).normal(size=(len(labels), 1, 6, 6)).astype("float32")
    images[labels == 1, :, 2] += 2
    return Net(), images, labels, lambda parameters: torch.optim.SGD(parameters, 0.1, momentum=0.9)


def transformer(torch, size):
    nn, F = torch.nn, torch.nn.functional
    vocabulary, length, width, heads = 5, 4, 4 * size, 2

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.ln1, self.ln2 = nn.LayerNorm(width), nn.RMSNorm(width)
            self.qkv, self.proj = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width)
            self.mlp = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))

        def forward(self, x):
            B, T, C = x.shape
            q, k, v = (
                part.view(B, T, heads, C // heads).transpose(1, 2)
                for part in self.qkv(self.ln1(x)).split(C, dim=2)
            )
            y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.proj(y.transpose(1, 2).contiguous().view(B, T, C))
            return x + self.mlp(self.ln2(x))

    class GPT(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens, self.places = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
            self.blocks = nn.ModuleList([Block() for _ in range(min(size, 2))])
            self.head = nn.Linear(width, vocabulary, bias=False)
            self.head.weight = self.tokens.weight
            nn.init.normal_(self.head.weight, std=1 / math.sqrt(width))

        def forward(self, idx):
            x = self.tokens(idx) + self.places(torch.arange(idx.size(1), device=idx.device))
            for block in self.blocks:
                x = block(x)
            return self.head(x).transpose(1, 2)

    text = (np.arange(8 * size)[:, None] + 2 * np.arange(length + 1)) % vocabulary
    return GPT(), text[:, :-1], text[:, 1:], lambda parameters: torch.optim.AdamW(parameters, 0.01)


class Training:
    def __init__(self, torch, recipe, size, device="cpu"):
        torch.manual_seed(0)
        self.model, inputs, targets, new_optimizer = recipe(torch, size)
        self.torch, self.device = torch, device
        self.optimizer = new_optimizer(self.model.to(device).parameters())
        self.scheduler = torch.optim.lr_scheduler.StepLR(self.optimizer, step_size=5, gamma=0.8)
        dataset = torch.utils.data.TensorDataset(torch.tensor(inputs), torch.tensor(targets))
        self.loader = torch.utils.data.DataLoader(dataset, batch_size=4 * size)

    def loss(self, x, y):
        return self.torch.nn.CrossEntropyLoss()(self.model(x.to(self.device)), y.to(self.device))

    def epochs(self, count):
        """The loss of each step. There are two to an epoch."""
        losses = []
        for _ in range(count):
            for x, y in self.loader:
                self.optimizer.zero_grad()
                loss = self.loss(x, y)
                loss.backward()
                self.torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
                self.optimizer.step()
                losses.append(loss.item())
            self.scheduler.step()
        return losses

    def evaluate(self):
        self.model.eval()
        with self.torch.no_grad():
            return [self.loss(x, y).item() for x, y in self.loader]


def loss_curves(torch, recipe, size, epochs, device):
    ours, theirs = Training(wb, recipe, size, device), Training(torch, recipe, size)
    ours.model.load_state_dict(theirs.model.state_dict())
    return [run.epochs(epochs) + run.evaluate() for run in (ours, theirs)]


every_recipe = pytest.mark.parametrize("recipe", [mlp, cnn, transformer])


@every_recipe
def test_training_follows_pytorchs_loss_curve(recipe, torch):
    found, expected = loss_curves(torch, recipe, 4, 25, "cpu")
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)
    assert found[-1] < found[0] / 3


@every_recipe
def test_a_tiny_model_follows_it_on_every_device(recipe, device, torch):
    np.testing.assert_allclose(*loss_curves(torch, recipe, 1, 2, device), rtol=1e-4)


@every_recipe
def test_a_run_resumed_from_a_file_goes_on_exactly(recipe, tmp_path):
    first, resumed = Training(wb, recipe, 1), Training(wb, recipe, 1)
    parts = ("model", "optimizer", "scheduler")
    first.epochs(4)
    wb.save({part: getattr(first, part).state_dict() for part in parts}, tmp_path / "run.pt")
    for part, state in wb.load(tmp_path / "run.pt").items():
        getattr(resumed, part).load_state_dict(state)
    assert resumed.epochs(3) + resumed.evaluate() == first.epochs(3) + first.evaluate()


@every_recipe
def test_checkpointing_a_model_leaves_its_gradients_unchanged(recipe):
    run = Training(wb, recipe, 1)
    x, y = next(iter(run.loader))
    losses = run.loss(x, y), wb.utils.checkpoint.checkpoint(run.loss, x, y, use_reentrant=False)
    plain, again = (wb.autograd.grad(loss, list(run.model.parameters())) for loss in losses)
    for found, expected in zip(again, plain, strict=True):
        np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("recipe", "steps"), [(mlp, 1000), (cnn, 400), (transformer, 400)])
def test_memory_stays_flat_with_the_cyclic_collector_off(recipe, steps):
    run = Training(wb, recipe, 1)
    run.epochs(5)
    gc.collect()
    gc.disable()
    try:
        before = sys.getallocatedblocks()
        run.epochs(steps // 2)
        unreachable = gc.collect()  # This also empties Python's free lists, which count as in use.
        after = sys.getallocatedblocks()
    finally:
        gc.enable()
    assert unreachable == 0
    assert after - before < steps / 2  # Any array or node that a step left behind is a block.


def test_nothing_here_is_imported_before_it_is_used():
    program = """
import sys, workbench as wb
assert not {"workbench.nn", "workbench.optim", "workbench.utils"} & set(sys.modules)
wb.nn.Linear, wb.optim.SGD, wb.utils.data.DataLoader, wb.save, wb.load
wb.randn(100, 100, requires_grad=True).std(0).sum().backward()
heavy = {"cupy", "IPython", "ipywidgets", "numba", "safetensors", "scipy", "torch", "wgpu"}
assert not heavy & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
