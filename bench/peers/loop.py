"""The Python class with no engine: two processes, each on every other photo."""

import os
from pathlib import Path

import stages
from job import Job, write_batches


def main() -> None:
    job = Job.given()
    half = int(os.fork() == 0)
    classifier = stages.Classifier(job.model)
    paths = sorted(Path(job.input).iterdir())[half::2]
    results = [classifier({"path": [str(path)], "bytes": [path.read_bytes()]}) for path in paths]
    write_batches(results, f"{job.output}/{half}.parquet")
    if half == 0:
        os.wait()


if __name__ == "__main__":
    main()
