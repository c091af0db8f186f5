"""What gogpu.ray exports."""

import importlib.util

if importlib.util.find_spec("ray") is None:
    raise ModuleNotFoundError("Ray is not installed: add gogpu's extra, as in pip install '.[ray]'", name="ray")
