"""What the tests of the server share. Each talks only to a server that it started, on a free port."""

import functools
import http.client
import json
import time
from urllib.parse import urlsplit

from text_models import tiny_model

from gogpu import recommend
from gogpu._workloads import models

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
BIG_ID = 2**60 + 1


@functools.cache
def items():
    titles = [MARKUP, *models.texts(tiny_model(), 59)]
    return [
        {"id": row or BIG_ID, "title": title, "genre": "ABC"[row % 3], "year": 1960 + row}
        for row, title in enumerate(titles)
    ]


def build(device, **options):
    seen = [{"user": user, "item": item} for user in ("ann", "bob") for item in (1, 2, 3 + len(user))]
    options = {"encoder": tiny_model(), "interactions": seen} | options
    return recommend.build(items(), text_columns="title", category_column="genre", device=device, **options)


def connect(url):
    return http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)


def call(url, path, body=None, **headers):
    """The status, and the JSON or text of the answer."""
    connection = connect(url)
    try:
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request("GET" if body is None else "POST", path, data, headers)
        response = connection.getresponse()
        text = response.read().decode()
    finally:
        connection.close()
    return response.status, json.loads(text) if "json" in response.getheader("Content-Type", "") else text


def ask(server, **request):
    status, answer = call(server.url, "/recommend", request)
    assert status == 200, answer
    return answer


def ids(answer):
    return [each["id"] for each in answer["results"]] if isinstance(answer, dict) else [each.id for each in answer]


def metric(url, series):
    [line] = [line for line in call(url, "/metrics")[1].splitlines() if line.startswith(f"{series} ")]
    return float(line.split()[-1])


def until(holds, seconds=120):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
