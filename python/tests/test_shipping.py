"""The Dockerfile, the compose file and the workflows agree with the build and the manual. None of this needs Docker."""

import json
import os
import re
import subprocess

import pytest
from test_docs import PAGES, ROOT, commands, read

from gogpu._cli import _parser

yaml = pytest.importorskip("yaml")
pytestmark = pytest.mark.skipif(not (ROOT / "Dockerfile").exists(), reason="needs a checkout")


def instructions(verb):
    return re.findall(rf"^{verb} (.*)", read(ROOT / "Dockerfile").replace("\\\n", ""), re.MULTILINE)


def service():
    return yaml.safe_load(read(ROOT / "compose.yaml"))["services"]["labs"]


def workflows():
    return [yaml.safe_load(read(path)) for path in (ROOT / ".github" / "workflows").iterdir()]


def steps(self_hosted):
    jobs = [job for workflow in workflows() for job in workflow["jobs"].values()]
    return [step for job in jobs if ("self-hosted" in job["runs-on"]) == self_hosted for step in job["steps"]]


def test_go_is_the_version_of_go_mod():
    [version] = re.findall(r"^go (\d+\.\d+)", read(ROOT / "go.mod"), re.MULTILINE)
    assert instructions("FROM")[0].startswith(f"golang:{version}-")
    setups = [step["with"] for step in steps(False) + steps(True) if "setup-go" in step.get("uses", "")]
    assert [each["go-version-file"] for each in setups] == ["go.mod", "go.mod"]
    assert {name for page in PAGES for name in re.findall(r"\bGo (1\.\d+)", read(page))} == {version}


def test_everything_builds_through_the_makefile():
    [phony] = re.findall(r"^\.PHONY: (.*)", read(ROOT / "Makefile"), re.MULTILINE)
    assert "make wheel" in instructions("RUN")
    assert ".ci/run" in [step.get("run") for step in steps(False)]
    on_gpu = [step["run"] for step in steps(True) if "run" in step]
    assert on_gpu[:2] == ["make peers", "make test-gpu"]
    assert {"wheel", "peers", "test-gpu"} <= set(phony.split())


def test_the_build_context_is_what_the_dockerfile_copies():
    copies = [line.split()[:-1] for line in instructions("COPY") if "--from" not in line]
    sources = {word for words in copies for word in words if not word.startswith("--")}
    assert sources == set(re.findall(r"^!(.*)", read(ROOT / ".dockerignore"), re.MULTILINE))
    assert [name for name in sources if not (ROOT / name).exists()] == []
    assert {path.relative_to(ROOT).parts[0] for path in ROOT.glob("[a-z]*/*.go")} <= sources


def test_every_extra_that_is_named_exists():
    # pip only warns of an unknown one.
    [section] = re.findall(r"optional-dependencies\]\n(.*?)\n\[", read(ROOT / "pyproject.toml"), re.DOTALL)
    lines = [*instructions("RUN"), *(" ".join(words) for page in PAGES for words in commands(page, "pip"))]
    named = {name for line in lines for names in re.findall(r"\[([\w,]+)\]", line) for name in names.split(",")}
    assert "labs" in named
    assert named <= set(re.findall(r"^(\w+) =", section, re.MULTILINE))


def test_jupyter_keeps_its_token_and_is_not_root():
    [command], [user] = map(json.loads, instructions("CMD")), instructions("USER")
    assert command == ["jupyter", "lab", "--ip=0.0.0.0", "--port=8888", "--no-browser"]
    assert int(user) > 0
    assert any(f"--uid {user} lab" in line for line in instructions("RUN"))
    assert not {"command", "entrypoint", "user", "privileged", "network_mode"} & set(service())
    assert service()["environment"] == ["JUPYTER_TOKEN"]


def test_compose_fits_the_image():
    labs, [port] = service(), instructions("EXPOSE")
    assert labs["ports"] == [f"127.0.0.1:{port}:{port}"]
    assert labs["volumes"] == [f"home:{instructions('WORKDIR')[-1]}"]
    assert set(labs["build"]["args"]) == {line.partition("=")[0] for line in instructions("ARG")}
    assert labs["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert int(labs["shm_size"].removesuffix("gb")) >= 2


def test_docker_commands_name_the_image_and_real_subcommands():
    lines = [words for page in PAGES for words in commands(page, "docker")]
    lines += [step["run"].split()[1:] for step in steps(False) if step.get("run", "").startswith("docker ")]
    inside = [(words, words.index("gogpu")) for words in lines if "gogpu" in words]
    assert len(inside) >= 3
    for words, at in inside:
        assert words[at - 1] == (service()["image"] if words[0] == "run" else "labs")
        _parser().parse_args(words[at + 1 :])


def test_no_pull_request_starts_a_self_hosted_job():
    hosted_here = [
        each for each in workflows() if any("self-hosted" in job["runs-on"] for job in each["jobs"].values())
    ]
    # YAML reads the key `on` as true.
    assert [set(each[True]) for each in hosted_here] == [{"push", "workflow_dispatch"}]
    assert all(each["permissions"] == {"contents": "read"} for each in workflows())


def test_a_failed_gate_fails_its_step():
    [gate] = [step for step in steps(True) if step.get("run", "").startswith(".ci/gate")]
    assert gate["shell"] == "bash"  # only then does GitHub set pipefail


@pytest.mark.parametrize(
    ("variables", "saves", "judges", "only"),
    [
        ({"GITHUB_REF": "refs/heads/main"}, True, True, None),
        ({"GITHUB_REF": "refs/heads/idea", "SAVE": "false", "WORKLOADS": "copy sum"}, False, True, ["copy", "sum"]),
        ({"GITHUB_REF": "refs/heads/main", "SAVE": "true", "WORKLOADS": ""}, True, False, None),
    ],
)
def test_the_gate_keeps_its_baselines_outside_the_checkout(tmp_path, variables, saves, judges, only):
    program = tmp_path / "bin" / "gogpu"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\nexit 4\n')
    program.chmod(0o755)
    home = tmp_path / "a home"
    variables = variables | {"PATH": os.environ["PATH"], "HOME": str(home), "VENV": str(tmp_path)}
    done = subprocess.run([ROOT / ".ci" / "gate"], env=variables, capture_output=True, text=True, check=False)
    args, file = _parser().parse_args(done.stdout.splitlines()), str(home / ".local/state/gogpu/baselines.json")
    assert (done.returncode, args.require_gpu, args.only) == (4, True, only)
    assert (args.save, args.against) == (file if saves else None, file if judges else None)
