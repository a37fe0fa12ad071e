"""Prints the public names and arguments of the `headrace` package that is on the path, one a line."""

import inspect
import sys
from unittest.mock import MagicMock

# Only signatures are read, so PyTorch need not be installed.
sys.modules["torch"] = MagicMock()
sys.modules["torch.utils.data"] = MagicMock(IterableDataset=type("IterableDataset", (), {}))

import headrace  # noqa: E402
import headrace.torch  # noqa: E402

PROTOCOLS = {"__init__", "__iter__", "__enter__", "__exit__"}


def describe_function(name: str, function: object) -> None:
    parameters = list(inspect.signature(function).parameters.values())[1:]
    named = [one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    print(f"{name} requires ({', '.join(one.name for one in named if one.default is one.empty)})")
    for place, one in enumerate(named):
        print(f"{name} takes {one.name}" + ("" if one.default is one.empty else f"={one.default!r}"))
        if one.kind is not one.KEYWORD_ONLY:
            print(f"{name} takes {one.name} in place {place}")


def describe(path: str, instance: object) -> None:
    for name in dir(instance):
        if name in PROTOCOLS or not (name.startswith("_") or hasattr(Exception, name)):
            print(f"{path}.{name}")
            member = getattr(type(instance), name, None)
            if inspect.isfunction(member):
                describe_function(f"{path}.{name}", member)


for exported in headrace.__all__:
    print(f"headrace.{exported}")
describe("headrace.Consumer", headrace.Consumer("serve.json"))
describe("headrace.JobError", headrace.JobError("Reason", "message"))
describe("headrace.torch.ServedDataset", headrace.torch.ServedDataset("serve.json", rank=0))
