"""gogpu convolve."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from pictures import contents, encoded, fill, noise, png, scene
from support import assert_refused, assert_same, only

import gogpu
from gogpu.images import make_filter, read

COMMAND = [sys.executable, "-m", "gogpu", "convolve"]
JPEG = encoded(scene(), "JPEG")


@pytest.mark.parametrize(
    ("options", "weight"),
    [
        (["--filter", "sharpen"], [[0, -1, 0], [-1, 5, -1], [0, -1, 0]]),
        (["-f", "-1,0,1"], [[-1, 0, 1]]),
        (["-f", "1; 2; 1", "--normalize"], [[0.25], [0.5], [0.25]]),
        (["-f", "taps.txt"], [[0.5, 0.25], [-1, 1]]),
        (["-f", "he-normal", "--size", "5", "--seed", "7"], lambda: make_filter("he-normal", size=5, seed=7)),
    ],
    ids=lambda value: value[1] if isinstance(value, list) and isinstance(value[0], str) else "",
)
def test_filters(cli, tmp_path, device, options, weight):
    fill(tmp_path, {"in/sub/a.png": png(noise()), "taps.txt": "0,5;0,25\r\n-1;1\r\n".encode("utf-16")})
    status, out, err = cli("convolve", "in/", "out/", *options, "--devices", device)
    assert (status, err) == (0, "")
    assert "filtered 1 of 1 image in" in out
    weight = np.array(weight() if callable(weight) else weight, np.float32)
    assert_same(read("out/sub/a.png"), gogpu.conv2d(noise(), weight, border="reflect", device=device))


def test_failures_are_named_and_set_the_status(cli, tmp_path, device):
    fill(tmp_path / "in", {"a.jpg": JPEG, "empty.jpg": b"", "half.jpg": JPEG[: len(JPEG) // 2], "z.JPG": JPEG})
    argv = "convolve", "in", "out", "-f", "box", "--devices", device, "--json", "--resume"
    status, out, err = cli(*argv)
    assert err.splitlines() == ["gogpu: in/empty.jpg: the file is empty", "gogpu: in/half.jpg: a truncated JPEG file"]
    report = json.loads(out)
    assert (status, report["images"], [each["index"] for each in report["failures"]]) == (1, 2, [1, 2])
    assert sorted(contents("out")) == ["a.jpg", "z.JPG"]

    fill(tmp_path / "in", {"empty.jpg": JPEG, "half.jpg": JPEG})
    status, out, err = cli(*argv)
    assert (status, err, json.loads(out)["images"], json.loads(out)["skipped"]) == (0, "", 2, 2)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("in out", "--filter"),
        ("absent out -f box", "No such file"),
        ("in in -f box", "never overwritten"),
        ("in/a.jpg in -f box --overwrite", "never overwritten"),
        ("in/a.jpg in/b.jpg -f box", "expected a folder"),
        ("in mine -f box", "--overwrite"),
        ("in out -f sharpn", "sharpen"),
        ("in out -f box --sigma 2", "takes size"),
        ("in out -f '1 2; 3'", "row 2"),
        ("in out -f box --devices tpu", "tpu"),
        ("in out -f box --quality 0", "quality"),
    ],
)
def test_bad_command_lines_change_nothing(cli, tmp_path, line, words):
    files = {"in/a.jpg": JPEG, "in/b.jpg": JPEG, "mine/a.jpg": b"mine"}
    fill(tmp_path, files)
    assert_refused(cli("convolve", *shlex.split(line)), words)
    assert (contents(tmp_path), sorted(os.listdir())) == (files, ["in", "mine"])


def test_overwrite(cli, tmp_path):
    fill(tmp_path, {"in/a.png": png(noise()), "mine/a.png": b"mine"})
    assert cli("convolve", "in", "mine", "-f", "1", "--overwrite", "--devices", "cpu")[0] == 0
    assert_same(read("mine/a.png"), noise())


def lay_out(tmp_path, count):
    """Noise does not compress, so the outputs have a known size."""
    fill(tmp_path, {"in/0.png": png(noise(100, 100))})
    for number in range(1, count):
        os.link("in/0.png", f"in/{number}.png")


def assert_whole(folder):
    """Returns the number of files, which must all be the right output."""
    files = contents(folder)
    assert all(name.endswith(".png") for name in files)
    [data] = set(files.values())
    assert_same(read(data), noise(100, 100))
    return len(files)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
def test_resuming_after_a_signal(cli, tmp_path, device, stop):
    total, options = 1500, ["in", "out", "-f", "1", "--devices", device]
    lay_out(tmp_path, total)
    # On one thread, so that the run outlasts the wait below on any machine.
    variables = {**os.environ, **only(device), "GOMAXPROCS": "1"}
    with subprocess.Popen([*COMMAND, *options], env=variables, stderr=subprocess.PIPE, text=True) as child:
        while child.poll() is None and not os.path.exists("out/10.png"):
            time.sleep(0.001)
        child.send_signal(stop)
        err = child.communicate(timeout=60)[1]
    assert (child.returncode, "add --resume" in err) == ((130, True) if stop == signal.SIGINT else (-stop, False))
    done = assert_whole("out")
    assert done < total
    status, out, _ = cli("convolve", *options, "--resume", "--json")
    assert (status, json.loads(out)["skipped"], assert_whole("out")) == (0, done, total)


def test_resuming_after_a_full_disk(cli, tmp_path, device):
    lay_out(tmp_path, 20)
    os.mkdir("disk")
    mount, shell = "mount -t tmpfs -o size=300k none disk", ["sh", "-c"]
    if subprocess.run(f"unshare -rm {mount}", shell=True, capture_output=True).returncode:
        pytest.skip("needs to mount a small disk in a namespace of its own")
    command = shlex.join([*COMMAND, "in", "disk", "-f", "1", "--devices", device])
    script = f"{mount} && {command}; echo $?; cp -r disk out"
    done = subprocess.run(["unshare", "-rm", *shell, script], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr.count("\n")) == ("1\n", 1)
    assert "no space left on device. Make room" in done.stderr
    written = assert_whole("out")
    status, out, _ = cli("convolve", "in", "out", "-f", "1", "--devices", device, "--resume", "--json")
    assert (status, json.loads(out)["skipped"], assert_whole("out")) == (0, written, 20)


def test_a_write_that_fails_half_way_leaves_nothing(tmp_path):
    fill(tmp_path / "in", {"large.png": png(noise(100, 100)), "small.png": png(noise())})
    script = f"ulimit -f 16; {shlex.join(COMMAND)} in out -f 1 --devices cpu"
    done = subprocess.run(script, shell=True, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.returncode, list(contents(tmp_path / "out"))) == (1, ["small.png"])
    assert 'in/large.png: cannot write "out/large.png": file too large' in done.stderr
