"""Takes batches from a Headrace job's `serve` stage. `headrace.torch` has the same as a PyTorch dataset."""

from .consumer import Consumer
from .errors import JobError

__all__ = ["Consumer", "JobError"]
