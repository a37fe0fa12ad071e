"""The workloads on Ray Data. Their settings are in settings.json."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ray
import stages
from job import Job, write_batches
from ray.data import ActorPoolStrategy, DataContext, ExecutionResources

MIB = 2**20


def start(settings: dict[str, Any]) -> None:
    ray.init(
        num_cpus=settings["cpus"],
        num_gpus=1,
        object_store_memory=settings.get("storeMiB", 1024) * MIB,
        include_dashboard=False,
        log_to_driver=False,
        logging_level=logging.WARNING,
        _node_ip_address="127.0.0.1",
    )
    context = DataContext.get_current()
    context.enable_progress_bars = False
    context.op_resource_reservation_ratio = settings.get("reservationRatio", 0)
    if "blockMiB" in settings:
        context.target_max_block_size = settings["blockMiB"] * MIB
    if "capMiB" in settings:
        limits = ExecutionResources.for_limits(object_store_memory=settings["capMiB"] * MIB)
        context.execution_options.resource_limits = limits


def on_actors(job: Job, data: Any, stage: type, *arguments: Any) -> Any:
    actors = job.settings["actors"]
    return data.map_batches(
        stage,
        fn_constructor_args=arguments,
        batch_size=job.settings["batch"],
        compute=ActorPoolStrategy(size=actors, max_tasks_in_flight_per_actor=job.settings.get("inFlight")),
        **({"num_gpus": 1 / actors} if job.workload in ("video", "gpu") else {"num_cpus": 1}),
    )


def photos(job: Job) -> Any:
    blocks = min(job.settings["blocks"], job.rows)
    return ray.data.read_binary_files(job.input, include_paths=True, override_num_blocks=blocks)


def classify(job: Job) -> Any:
    if job.settings["fused"]:
        return on_actors(job, photos(job), stages.Classifier, job.model)
    decoded = photos(job).map_batches(stages.decode, batch_size=None)
    return on_actors(job, decoded, stages.ImageModel, job.model)


def embed(job: Job) -> Any:
    texts = ray.data.read_parquet(job.input, override_num_blocks=min(job.settings["blocks"], job.rows))
    return on_actors(job, texts, stages.Embedder, job.model, job.tokenizer)


def video(job: Job) -> Any:
    rows = job.settings["batch"]

    def frames(batch: stages.Batch) -> Iterator[stages.Batch]:
        for path in batch["item"]:
            yield from stages.frames(path, rows)

    paths = sorted(map(str, Path(job.input).iterdir()))
    decoded = ray.data.from_items(paths, override_num_blocks=len(paths)).map_batches(frames, batch_size=None)
    return on_actors(job, decoded, stages.ImageModel, job.model)


def gpu(job: Job) -> Any:
    return on_actors(job, photos(job).map_batches(stages.decode, batch_size=None), stages.Sleeper)


def two_stages(job: Job, blocks: int, first: Any, second: Any) -> Any:
    made = ray.data.range(job.rows, override_num_blocks=blocks).map_batches(first, batch_size=None)
    # Ray Data fuses only stages whose resources are equal.
    return made.map_batches(second, batch_size=job.settings["batch"], num_cpus=0.99)


JOBS: dict[str, Callable[[Job], Any]] = {
    "images": classify,
    "resnet": classify,
    "python": classify,
    "minilm": embed,
    "video": video,
    "gpu": gpu,
    "tiny": lambda job: two_stages(job, job.rows, stages.square, stages.increment),
    "bulk": lambda job: two_stages(job, -(-job.rows // job.settings["blockRows"]), stages.fill, stages.touch),
    "start": lambda job: ray.data.range(1, override_num_blocks=1).map_batches(stages.square, batch_size=None),
}


def main() -> None:
    job = Job.given()
    start(job.settings)
    # The results are small, and gathering them here is faster than `write_parquet`'s tasks.
    batches = list(JOBS[job.workload](job).iter_batches(batch_size=None))
    write_batches(batches, f"{job.output}/result.parquet")


if __name__ == "__main__":
    main()
