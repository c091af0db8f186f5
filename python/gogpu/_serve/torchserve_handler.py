"""The handler inside a model archive. It takes and gives the JSON of POST /recommend."""

from __future__ import annotations

import json
import os
from typing import Any

from gogpu import recommend
from gogpu._native import core


def _body(row: dict[str, Any]) -> bytes:
    """TorchServe has already decoded a body of JSON or text. It takes a form apart, which spoils any JSON in it."""
    body = row.get("body", row.get("data", "a form: send Content-Type: application/json"))
    if isinstance(body, (bytes, bytearray)):
        return bytes(body)
    return (body if isinstance(body, str) else json.dumps(body)).encode(errors="replace")


class Handler:
    """TorchServe finds it as the module's only class."""

    def initialize(self, context: Any) -> None:
        properties = context.system_properties
        folder = os.path.join(properties["model_dir"], "catalog")
        self._recommender = recommend.load(folder, device=properties.get("gpu_id"))

    def handle(self, rows: list[dict[str, Any]], context: Any) -> list[str]:
        replies = core.serve_bodies(self._recommender._handle, [_body(row).hex() for row in rows])
        answers = core.served_bodies(replies)
        for place, answer in enumerate(answers):
            context.set_response_content_type(place, "application/json")
            context.set_response_status(answer["status"], "", place)
        return [answer["body"] for answer in answers]
