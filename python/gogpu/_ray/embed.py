"""gogpu.ray.embed."""

from __future__ import annotations

import os
from typing import Any

from gogpu._arguments import PathLike, count
from gogpu._encoder import hub
from gogpu._encoder.arguments import prompting
from gogpu._encoder.encoder import Encoder, Role
from gogpu._ray import cluster

_OP = "ray.embed"


class _Embedder:
    def __init__(self, column: str, output: str, role: Role, **options: Any) -> None:
        self.column, self.output, self.role, self.options = column, output, role, options
        self.encoder: Encoder | None = None

    def __call__(self, batch: Any) -> Any:
        from ray.data.extensions import ArrowTensorArray

        if self.column not in batch.column_names:
            raise ValueError(f"{_OP}: there is no column {self.column!r} among {batch.column_names}")
        # Ray Data would start a worker that failed in __init__ again and again, and never say why.
        self.encoder = self.encoder or Encoder(**self.options, devices=cluster.own_device())
        vectors = self.encoder.encode(batch[self.column].to_pylist(), role=self.role, progress=False)
        others = batch.select([name for name in batch.column_names if name != self.output])
        return others.append_column(self.output, ArrowTensorArray.from_numpy(vectors))


def embed(
    dataset: Any,
    column: str = "text",
    *,
    output: str = "embedding",
    model: PathLike = hub.DEFAULT_MODEL,
    revision: str | None = None,
    dtype: Any = None,
    max_tokens: int | None = None,
    role: Role = None,
    workers: int | None = None,
    gpus: float | None = None,
    batch_size: int = 4096,
) -> Any:
    """A Ray Dataset with one more column, `output`, that holds the float32 vector of each text in `column`.

    Each worker opens its own `gogpu.Encoder`, so `model` is a name on the hub, or a folder that every machine has.
    There is a worker for each GPU by default, or without any, for each machine. `gpus` is each one's share of a GPU.
    As in all of Ray Data, the work happens when the result is read, and the batches of a lost worker are done again.
    """
    import ray.data

    if not isinstance(dataset, ray.data.Dataset):
        raise TypeError(f"{_OP}: expected a ray.data.Dataset, got {type(dataset).__name__}")
    prompting(_OP, role, None)
    crew = cluster.crew(_OP, "workers", workers, gpus)
    named = os.fspath(model) if hub.is_name(model) else os.path.abspath(os.path.expanduser(model))
    return dataset.map_batches(
        _Embedder,
        fn_constructor_args=(column, output, role),
        fn_constructor_kwargs={"model": named, "revision": revision, "dtype": dtype, "max_tokens": max_tokens},
        batch_size=count(_OP, "batch_size", batch_size),
        batch_format="pyarrow",  # NumPy would change other columns, such as integers with gaps into floats
        compute=ray.data.ActorPoolStrategy(size=crew.workers),
        num_gpus=crew.gpus,
        num_cpus=0,  # Go uses every core anyway, and reading needs some of those that Ray counts
    )
