"""Optimizers and learning-rate schedules, as in `torch.optim`."""

from workbench.optim import lr_scheduler
from workbench.optim.adam import Adam, AdamW
from workbench.optim.optimizer import Optimizer
from workbench.optim.rmsprop import RMSprop
from workbench.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]
