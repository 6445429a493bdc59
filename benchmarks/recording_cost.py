"""What recording distilgpt2 costs beside one training step: python -m benchmarks.recording_cost

A step is forward and backward. Memory is the peak resident size of a process that does only the one
thing, less what it had before it built the model. The weights are random, which changes neither.
"""

import resource
import subprocess
import sys
from collections.abc import Callable

import torch
import transformers

import workbench as wb
from benchmarks.timing import exit_status, interleaved

BATCHES = [(1, 64), (4, 128)]
MOST = 3  # Times a step, in time and in memory.


def contenders(batch: tuple[int, int]) -> dict[str, Callable[[], object]]:
    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6))  # That is distilgpt2.
    ids = torch.randint(model.config.vocab_size, batch)

    def step() -> None:
        model(input_ids=ids, labels=ids).loss.backward()
        model.zero_grad()

    def record() -> None:
        assert wb.record(model, kwargs={"input_ids": ids, "labels": ids}).explain() is None

    return {"step": step, "record": record}


def peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def memory(name: str, batch: tuple[int, int]) -> int:
    command = [sys.executable, "-m", "benchmarks.recording_cost", name, *map(str, batch)]
    return int(subprocess.check_output(command))


def main() -> int:
    transformers.logging.set_verbosity_error()
    if sys.argv[1:]:
        _, before = transformers.GPT2LMHeadModel, peak()
        contenders((int(sys.argv[2]), int(sys.argv[3])))[sys.argv[1]]()
        print(peak() - before)
        return 0
    # First, since a new process starts with its parent's peak.
    sizes = {batch: memory("record", batch) / memory("step", batch) for batch in BATCHES}
    targets = {}
    for batch in BATCHES:
        seconds = interleaved(contenders(batch), rounds=2, repeats=2)
        time = seconds["record"] / seconds["step"]
        print(
            f"batch {batch}: a step takes {seconds['step']:.2f} s. Recording and explaining take "
            f"{time:.2f} times that, and {sizes[batch]:.2f} times its memory"
        )
        targets[f"under {MOST} times a step at {batch}"] = max(time, sizes[batch]) < MOST
    return exit_status(targets)


if __name__ == "__main__":
    sys.exit(main())
