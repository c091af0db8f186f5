"""Models by name, from a stand-in for the hub on loopback."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from support import NO_GPU, run
from text_models import edit, tiny_model

pytest.importorskip("huggingface_hub")

COMMIT = "c0" * 20


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        parts = unquote(urlsplit(self.path).path).removeprefix("/api/models").strip("/").split("/")
        name, folder = "/".join(parts[:2]), self.server.root.joinpath(*parts[:2])
        files = {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}
        tags = {path: hashlib.sha1(data).hexdigest() for path, data in files.items()}
        status, headers, body = 200, {"X-Repo-Commit": COMMIT}, b""
        if not files:
            status, headers = 404, {"X-Error-Code": "RepoNotFound"}
        elif parts[2] == "revision":
            body = json.dumps({"id": name, "sha": COMMIT, "siblings": [{"rfilename": path} for path in files]}).encode()
        elif parts[2] == "tree":
            tree = [{"type": "file", "path": path, "size": len(files[path]), "oid": tags[path]} for path in files]
            body = json.dumps(tree).encode()
        elif (path := "/".join(parts[4:])) not in files:
            status, headers["X-Error-Code"] = 404, "EntryNotFound"
        else:
            body, headers["ETag"] = files[path], f'"{tags[path]}"'
            self.server.fetched.add(f"{parts[1]}/{path}")
        self.send_response(status)
        for header in {**headers, "Content-Length": len(body)}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.root, server.fetched = tmp_path / "hub", set()
        server.settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": tmp_path / "home",
            "HF_HUB_DISABLE_TELEMETRY": 1,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
            **dict.fromkeys(["HF_TOKEN", "HF_TOKEN_PATH", "TRANSFORMERS_OFFLINE"]),
            **dict.fromkeys(["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"]),
            **NO_GPU,
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_only_what_is_needed_is_fetched_and_then_kept(hub):
    for name in ("tiny", "mpnet", "pickled"):
        folder = shutil.copytree(tiny_model(), hub.root / "sentence-transformers" / name)
        (folder / "onnx").mkdir()
        for other in ("pytorch_model.bin", "README.md", "onnx/config.json", "onnx/model.safetensors"):
            (folder / other).write_text(other)
    edit(hub.root / "sentence-transformers/mpnet/config.json", model_type="mpnet")
    (hub.root / "sentence-transformers/pickled/model.safetensors").unlink()
    script = f"""
        import pickle, pytest, gogpu
        encoder = gogpu.Encoder("sentence-transformers/tiny")
        assert (encoder.model, encoder.revision) == ("sentence-transformers/tiny", {COMMIT!r})
        for other in (gogpu.Encoder({str(tiny_model())!r}), gogpu.Encoder("tiny"), pickle.loads(pickle.dumps(encoder))):
            assert (other.encode("toys") == encoder.encode("toys")).all()
        with pytest.raises(ValueError, match='"sentence-transformers/mpnet": the architecture "mpnet"'):
            gogpu.Encoder("sentence-transformers/mpnet")
        with pytest.raises(ValueError, match="are a pickle"):
            gogpu.Encoder("sentence-transformers/pickled")
        with pytest.raises(gogpu.Error, match="some/other is not a folder, and could not be fetched"):
            gogpu.Encoder("some/other")
        """
    assert "Fetching" not in run(script, HF_HUB_OFFLINE=None, **hub.settings).stderr
    needed = {str(file.relative_to(tiny_model())) for file in tiny_model().rglob("*.json")}
    assert hub.fetched == {f"{name}/{file}" for name in ("tiny", "mpnet", "pickled") for file in needed} | {
        "tiny/model.safetensors"
    }
    shutil.rmtree(hub.root)
    run(script, HF_HUB_OFFLINE=1, **hub.settings)


def test_settings_that_were_never_fetched_are_not_taken_to_be_absent(hub):
    """transformers, for one, fills the cache with a sentence model's weights, and leaves out its modules."""
    for name in ("partial", "unlimited", "bare", "listed"):
        shutil.copytree(tiny_model(), hub.root / "some" / name)
    for name in ("bare", "listed"):
        (hub.root / "some" / name / "modules.json").unlink()
    fill = """
        import gogpu, huggingface_hub as hub
        for file in ("config.json", "tokenizer.json", "model.safetensors"):
            hub.hf_hub_download("some/partial", file)
            hub.hf_hub_download("some/unlimited", file)
        for file in ("modules.json", "1_Pooling/config.json"):
            hub.hf_hub_download("some/unlimited", file)
        hub.snapshot_download("some/listed")
        gogpu.Encoder("some/bare")
        """
    run(fill, HF_HUB_OFFLINE=None, **hub.settings)
    script = """
        import gogpu, huggingface_hub as hub, pytest
        with pytest.raises(gogpu.Error, match="some/partial .* cache lacks modules.json"):
            gogpu.Encoder("some/partial")
        with pytest.raises(gogpu.Error, match="some/unlimited .* cache lacks sentence_bert_config.json"):
            gogpu.Encoder("some/unlimited")
        bare = gogpu.Encoder("some/bare").encode("toys")
        if hasattr(hub, "get_cached_repo_tree"):
            assert (gogpu.Encoder("some/listed").encode("toys") == bare).all()
        """
    run(script, HF_HUB_OFFLINE=1, **hub.settings)
