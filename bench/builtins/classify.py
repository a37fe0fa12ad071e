"""examples/classify-images beside its plain loop: python bench/builtins/classify.py PHOTOS

It prints how often their labels agree, and the speed of each as a whole process.
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet

ROUNDS = 3
ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples/classify-images"
MODEL = ROOT / ".cache/tools/examples/model"


def timed(command: list[str]) -> tuple[str, float, float]:
    """What the command prints, its seconds and its CPU-seconds."""

    def cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start, start_cpu = time.monotonic(), cpu()
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return result.stdout, time.monotonic() - start, cpu() - start_cpu


def run_headrace(photos: Path) -> tuple[dict[str, str], float, float]:
    with tempfile.TemporaryDirectory() as scratch:
        changes = [
            f"photos.read.path={photos}",
            f"classify.mapBatches.with.model={MODEL}/resnet50.onnx",
            f"label.map.with.labels={MODEL}/labels.json",
            f"save.write.path={scratch}/out",
        ]
        command = [f"{ROOT}/node_modules/.bin/node", f"{ROOT}/bin/headrace.js", "run", f"{EXAMPLE}/job.yaml"]
        command += ["--gpus=1", f"--state-dir={scratch}/state", *(f"--set=stages.{each}" for each in changes)]
        _, seconds, cpu = timed(command)
        rows = pyarrow.parquet.read_table(f"{scratch}/out").to_pylist()
    return {row["path"]: row["label"] for row in rows}, seconds, cpu


def run_loop(photos: Path) -> tuple[dict[str, str], float, float]:
    printed, seconds, cpu = timed([sys.executable, f"{EXAMPLE}/reference.py", str(photos), str(MODEL)])
    return {row["path"]: row["label"] for row in map(json.loads, printed.splitlines())}, seconds, cpu


def main(photos: Path) -> None:
    subprocess.run([ROOT / "test/setup/examples.sh"], check=True)
    rounds = [(run_headrace(photos), run_loop(photos)) for _ in range(ROUNDS)]
    ours, theirs = (labels for labels, _, _ in rounds[0])
    agreed = sum(ours.get(path) == label for path, label in theirs.items())
    print(f"Top-1 agrees on {agreed} of {len(theirs)}. Medians of {ROUNDS} runs:")
    for name, runs in zip(["Headrace", "Pillow + onnxruntime"], zip(*rounds)):
        seconds, cpu = (statistics.median(run[at] for run in runs) for at in (1, 2))
        print(f"{name}: {len(theirs) / seconds:.1f} images/s, {seconds:.1f} s, {cpu:.1f} CPU-seconds")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
