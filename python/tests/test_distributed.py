"""gogpu.distributed and the examples, under torchrun on loopback: gloo on the CPU and on a shared GPU, else NCCL."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
from support import assert_same, label, only
from text_models import assert_alike, tiny_model

import gogpu
from gogpu._workloads.models import texts
from gogpu.examples import embed, graphsage

# The last has a group of one, since NCCL refuses two ranks on one GPU.
GROUPS = [("cpu", 2), *(pytest.param("cuda", ranks, marks=pytest.mark.gpu) for ranks in (2, 1))]


def trained_weights(device):
    """In float32, rounding now and then turns a ReLU off, and Adam magnifies that. The vertices do not divide by 2."""
    torch.set_default_dtype(torch.float64)
    try:
        return graphsage.train(1001, 5, 6, device).state_dict()
    finally:
        torch.set_default_dtype(torch.float32)


def torchrun(device, ranks, *arguments):
    options = ["--standalone", f"--nproc-per-node={ranks}", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *options, *map(str, arguments)],
        env=os.environ | only(device) | {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def in_each_rank(model, folder):
    with gogpu.distributed.process_group() as device:
        rank, ranks = dist.get_rank(), dist.get_world_size()
        assert dist.get_backend() == ("nccl" if ranks <= torch.cuda.device_count() else "gloo")
        encoder = gogpu.Encoder(model, devices=device)
        if ranks > 1:
            with pytest.raises(TypeError if rank else gogpu.Error, match="text 1 is None"):
                gogpu.distributed.encode(encoder, ["a", None if rank else "b"])
            with pytest.raises(ValueError, match="the same work on every rank"):
                gogpu.distributed.encode(encoder, ["a", str(rank)])
        vectors = [gogpu.distributed.encode(encoder, texts(model, count)) for count in (0, 1, 101)]
        assert {str(each.device) for each in vectors} == {device}
        torch.save((vectors, trained_weights(device)), Path(folder, f"{rank}.pt"))


@pytest.mark.parametrize(("device", "ranks"), GROUPS)
def test_ranks_give_the_result_of_one_process(device, ranks, tmp_path, capsys):
    printed = torchrun(device, ranks, __file__, tiny_model(), tmp_path)
    weights = trained_weights(label(device))
    alone = gogpu.Encoder(tiny_model(), devices=device).encode(texts(tiny_model(), 101))
    results = [torch.load(tmp_path / f"{rank}.pt") for rank in range(ranks)]
    for (none, one, many), trained in results:
        assert none.shape == (0, alone.shape[1])
        assert_alike(one.cpu().numpy(), gogpu.Encoder(tiny_model(), devices=device).encode(texts(tiny_model(), 1)))
        assert_alike(many.cpu().numpy(), alone)
        assert_same(many, results[0][0][2])
        torch.testing.assert_close(trained, results[0][1], rtol=0, atol=0)
        torch.testing.assert_close(trained, weights, rtol=0, atol=1e-10)

    def losses(text):
        return [float(line.split()[3].rstrip(",")) for line in text.splitlines() if line.startswith("epoch")]

    assert len(losses(printed)) == 2  # only one rank speaks
    assert losses(printed) == pytest.approx(losses(capsys.readouterr().out), abs=2e-4)


def test_the_embedding_example(device, tmp_path):
    lines = [*texts(tiny_model(), 6), "", "last"]
    (tmp_path / "in.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    torchrun(
        device, 2, "-m", "gogpu.examples.embed", tmp_path / "in.txt", tmp_path / "out.npy", "--model", tiny_model()
    )
    assert_alike(np.load(tmp_path / "out.npy"), gogpu.Encoder(tiny_model(), devices=device).encode(lines))


def test_the_embedding_example_refuses_an_output_before_the_work(tmp_path, capsys):
    for out in (tmp_path, tmp_path / "missing" / "out.npy"):
        with pytest.raises(SystemExit):
            embed.main([__file__, str(out), "--model", str(tmp_path)])
        assert f"cannot write {out}" in capsys.readouterr().err


def test_without_a_group_one_process_does_it_all(device):
    encoder = gogpu.Encoder(tiny_model(), devices=device)
    assert_same(gogpu.distributed.encode(encoder, iter(texts(tiny_model(), 5))), encoder.encode(texts(tiny_model(), 5)))


if __name__ == "__main__":
    in_each_rank(*sys.argv[1:])
