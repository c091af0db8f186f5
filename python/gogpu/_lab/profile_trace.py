"""Writes a profile in Chrome's Trace Event Format."""

from __future__ import annotations

import errno
import gzip
import json
import os
from collections.abc import Iterator
from pathlib import Path

from gogpu._drafts import draft_beside
from gogpu._lab.profile_rows import Events
from gogpu._view import HOST

FORMAT = 1


def _entries(events: Events) -> Iterator[str]:
    # Viewers nest a track's events, and drop those that only overlap. So a thread is one track, and a stream may be
    # several. Their numbers must be unique among all processes.
    keys = [(lane.device, lane.id, 0 if lane.device == HOST else lane.depth) for lane in events.lanes]
    tracks = {key: n for n, key in enumerate(sorted(set(keys)), 1000)}
    places = [{"pid": key[0] - HOST + 1, "tid": tracks[key]} for key in keys]
    for lane, place in zip(events.lanes, places, strict=True):
        if lane.device != HOST or lane.depth == 0:
            yield json.dumps({"ph": "M", "name": "process_name", **place, "args": {"name": lane.owner}})
            yield json.dumps({"ph": "M", "name": "thread_name", **place, "args": {"name": lane.name}})

    # There may be millions of events, so what they share is encoded once.
    where = [json.dumps(place)[1:-1] for place in places]
    what = [json.dumps({"ph": "X", "cat": kind, "name": name})[1:-1] for kind, name, _ in events.groups]
    full_names = [json.dumps(full_name) for *_, full_name in events.groups]
    launches = [json.dumps(launch)[1:-1] for launch in events.launches]
    origin = int(events.start.min(initial=0))  # the GPU's clock may be a little behind, and viewers drop negative times
    columns = events.start - origin, events.end - events.start, events.lane, events.group, events.detail
    for start, duration, lane, group, detail in zip(*(column.data for column in columns), strict=True):
        match events.groups[group][0]:
            case "kernel":
                args = f'"full_name": {full_names[group]}, {launches[detail]}'
            case "transfer":
                args = f'"bytes": {detail}'
            case _:
                args = ""
        yield f'{{{what[group]}, {where[lane]}, "ts": {start / 1e3}, "dur": {duration / 1e3}, "args": {{{args}}}}}'


def save(events: Events, notes: list[str], path: str | os.PathLike[str]) -> None:
    """The file appears whole or not at all. A link is followed."""
    given = Path(path).expanduser()
    target = given.resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"save_trace expected the name of a file, but {given} is a folder or a device")
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "save_trace found no such folder", str(given.parent))
    try:
        with draft_beside(target) as (draft, _):
            with gzip.open(draft, "wt", 3) if given.suffix.lower() == ".gz" else open(draft, "w") as file:
                file.write('{"traceEvents": [')
                file.writelines(f"{',' if i else ''}\n{entry}" for i, entry in enumerate(_entries(events)))
                about = json.dumps({"gogpu_trace": FORMAT, "notes": notes})
                file.write(f'\n], "displayTimeUnit": "ns", "otherData": {about}}}\n')
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(given)) from None  # the draft's name would mean nothing
