"""gogpu.recommend.build."""

from __future__ import annotations

import operator
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from gogpu._arguments import PathLike, is_path, to_hex
from gogpu._dtypes import find
from gogpu._encoder import hub
from gogpu._encoder.encoder import Encoder
from gogpu._lab.progress import watching
from gogpu._native import core
from gogpu._placement import device_index
from gogpu._recommend import tables
from gogpu._recommend.recommender import Recommender
from gogpu._search.arguments import as_array

_OP = "recommend.build"
_STEP = operator.itemgetter("step", "done", "total")


def build(
    catalog: Any,
    *,
    id_column: str | None = None,
    text_columns: str | Sequence[str] | None = None,
    category_column: str | None = None,
    category_separator: str = "|",
    popularity_column: str | None = None,
    encoding: str | None = None,
    encoder: Any = None,
    vectors: Any = None,
    interactions: Any = None,
    user_column: str | None = None,
    item_column: str | None = None,
    rating_column: str | None = None,
    neighbors: int = 16,
    refine: bool = False,
    graphsage: bool = False,
    kind: str = "flat",
    dtype: Any = "float16",
    device: Any = None,
    progress: bool | None = None,
) -> Recommender:
    """A recommender for a table of items: a CSV, TSV or JSON Lines file, a DataFrame, or a list of dicts.

    A column left as None is guessed from the names, and `.info` says how. Give "" to have none. A category cell may
    hold several, as `Adventure|Comedy`, and paths, as `Toys > Robots`. `encoding` is that of the files, if it is not
    UTF-8, UTF-16 or Windows-1252.

    The text columns are embedded by `encoder`: a gogpu.Encoder, a hub name or a folder, by default all-MiniLM-L6-v2.
    Or give your own `vectors`, a row for each item; an encoder is then only for requests by text, and there is none by
    default. `interactions` is a table of users and the items that they chose, which gives `recommend(user=)` and
    popularity. `kind` and `dtype` are those of the gogpu.search.Index. A build that takes over a second shows its
    progress on a terminal, unless `progress` says otherwise.

    Each item is linked to its nearest `neighbors`, for the graph's scores and `explain`; with 0 there is no graph.
    `refine` moves the vectors a little towards their neighbours. `graphsage` trains on the interactions, with torch,
    and makes half of each vector its GraphSAGE embedding. A text then meets the other half.
    """
    stored = find(dtype)
    options = {
        **{"id_column": id_column, "category_column": category_column, "category_separator": category_separator},
        **{"user_column": user_column, "item_column": item_column, "rating_column": rating_column},
        "text_columns": [text_columns] if isinstance(text_columns, str) else text_columns,
        "popularity_column": popularity_column,
        **{"neighbors": neighbors, "refine": refine, "graphsage": graphsage},
        "kind": kind,
        "dtype": str(dtype) if stored is None else stored.name,
        "device": None if device is None else device_index(device),
    }
    if getattr(vectors, "dtype", None) == np.dtype(object):  # a DataFrame's column of arrays
        vectors = np.stack(vectors)
    if graphsage and interactions is None:
        raise ValueError(f"{_OP}: graphsage needs interactions to train on")
    if graphsage:
        from gogpu._recommend import sage  # without torch, this fails before any work is done
    # The tables come first, so that a fault in them does not wait for a model's download.
    items = tables.read(_OP, "catalog", catalog, encoding)
    events = items if interactions is None else tables.read(_OP, "interactions", interactions, encoding)
    draft = core.recommend_draft(items, events, tables.to_json(_OP, options))
    folder = "" if encoder is None and vectors is not None else to_hex(_OP, _choose_encoder(encoder, options))

    def finish(draft: Any, vectors: Any, **changes: Any) -> Recommender:
        with watching(lambda: _STEP(core.recommend_progress(draft)), progress):
            settings = tables.to_json(_OP, options | changes)
            return Recommender._over(core.recommend_build(draft, settings, folder, as_array(vectors)))

    if graphsage:
        with finish(draft, vectors, neighbors=0, refine=False, kind="flat") as plain:
            vectors, options["device"] = sage.learn(plain, progress), device_index(plain.info.device)
        draft = core.recommend_draft(items, events, tables.to_json(_OP, options))
    return finish(draft, vectors)


def _choose_encoder(encoder: Any, options: dict[str, Any]) -> PathLike:
    """The model's folder. The recommender opens a copy of its own, which outlives the caller's."""
    if isinstance(encoder, Encoder):
        # float32 is what the CPU does, whatever was asked, and a catalogue may next be opened on a GPU.
        precision = str(encoder.dtype).replace("float32", "")
        options.update(encoder=_name(encoder.model), encoder_dtype=precision, encoder_max_tokens=encoder.max_tokens)
        if options["device"] is None:
            options["device"] = device_index(encoder.devices[0])
        return encoder.folder
    if encoder is not None and not is_path(encoder):
        raise TypeError(
            f"{_OP}: expected encoder to be a gogpu.Encoder, a hub name or a folder, got {type(encoder).__name__}; "
            "for another library's model, give its vectors="
        )
    model = hub.DEFAULT_MODEL if encoder is None else encoder
    options["encoder"] = _name(model)
    return hub.resolve(model)


def _name(model: PathLike) -> str:
    """A catalogue travels, so it does not keep a path of the machine that built it."""
    return str(model) if hub.is_name(model) else os.path.basename(os.path.abspath(model))
