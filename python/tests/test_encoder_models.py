"""The architectures, layouts and damage that a model's folder may have."""

import json
import shutil
import struct

import numpy as np
import pytest
from support import assert_same
from text_models import SENTENCES, assert_alike, edit, reference, tiny_model

import gogpu


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(tiny_model(), tmp_path / "model")


def assert_agrees(folder, device, **options):
    actual = gogpu.Encoder(folder, devices=device).encode(SENTENCES, **options)
    assert_alike(actual, reference(folder).encode(SENTENCES, **options), 0.999999 if device == "cpu" else 0.9999)


def on_cpu(folder):
    return gogpu.Encoder(folder, devices="cpu").encode(SENTENCES)


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta", "xlm-roberta", "camembert"])
def test_architectures_with_a_head_and_in_shards(kind, device, tmp_path):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    sizes = {"hidden_size": 128, "num_attention_heads": 2, "num_hidden_layers": 2, "max_position_embeddings": 50}
    sizes["hidden_dim" if kind == "distilbert" else "intermediate_size"] = 256
    config = transformers.AutoConfig.for_model(kind, vocab_size=1000, pad_token_id=0, initializer_range=0.08, **sizes)
    torch.manual_seed(0)
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(tmp_path, max_shard_size="600KB")
    shutil.copy(tiny_model() / "tokenizer.json", tmp_path)
    tokenizer = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]", "model_max_length": 49}
    edit(tmp_path / "tokenizer_config.json", **tokenizer)
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert_agrees(tmp_path, device)


def test_odd_sizes_on_the_cpu():
    assert_agrees(tiny_model(hidden=21, heads=3, intermediate=397, max_tokens=203), "cpu")


@pytest.mark.parametrize("mode", ["mean_tokens", "cls_token", "max_tokens", "mean_sqrt_len_tokens", "lasttoken"])
def test_poolings(mode, folder, device):
    (folder / "modules.json").write_text(json.dumps(json.loads((folder / "modules.json").read_text())[:2]))
    edit(folder / "1_Pooling/config.json", **{"pooling_mode_mean_tokens": False, f"pooling_mode_{mode}": True})
    assert_agrees(folder, device)
    edit(folder / "1_Pooling/config.json", include_prompt=False)
    assert_agrees(folder, device, prompt="find this: ")


def test_the_present_layout_with_prompts(folder, tmp_path):
    edit(folder / "1_Pooling/config.json", pooling_mode_mean_tokens=False, pooling_mode_max_tokens=True)
    model = reference(folder)
    model.max_seq_length, model.default_prompt_name = 20, "other"
    model.prompts = {"query": "q: ", "passage": "p: ", "other": "o: "}
    model.save(str(tmp_path / "saved"), create_model_card=False)
    encoder = gogpu.Encoder(tmp_path / "saved", devices="cpu")
    assert encoder.max_tokens == 20
    assert_alike(encoder.encode(SENTENCES), model.encode(SENTENCES))
    assert_alike(encoder.encode(SENTENCES, role="query"), model.encode_query(SENTENCES))
    assert_alike(encoder.encode(SENTENCES, role="document"), model.encode_document(SENTENCES))
    assert_alike(encoder.encode(SENTENCES, prompt=""), model.encode(SENTENCES, prompt=""))


def test_the_earliest_layout_with_lower_case(folder):
    expected, modules = on_cpu(folder), json.loads((folder / "modules.json").read_text())
    edit(
        folder / "tokenizer.json",
        normalizer={"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True, "strip_accents": True},
    )
    assert not np.array_equal(on_cpu(folder), expected)
    edit(folder / "sentence_bert_config.json", do_lower_case=True)
    (folder / "0_BERT").mkdir()
    for name in ("config.json", "tokenizer.json", "model.safetensors", "sentence_bert_config.json"):
        (folder / name).rename(folder / "0_BERT" / name)
    (folder / "modules.json").write_text(json.dumps([modules[0] | {"path": "0_BERT"}, *modules[1:]]))
    assert_same(on_cpu(folder), expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"do_lower_case": False},
        {"do_lower_case": False, "strip_accents": True},
        {"strip_accents": False},
        {"tokenize_chinese_chars": False},
        {"do_lower_case": False, "tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]"},
    ],
    ids=str,
)
def test_the_tokenizer_config_overrules_its_file(settings, folder):
    edit(folder / "tokenizer_config.json", **settings)
    assert_agrees(folder, "cpu")


def rewrite(folder, change):
    files = pytest.importorskip("safetensors.torch")
    weights = {name: value.clone() for name, value in files.load_file(folder / "model.safetensors").items()}
    files.save_file(dict(change(name, value) for name, value in weights.items()), folder / "model.safetensors")


@pytest.mark.parametrize("dtype", ["half", "bfloat16", "double"])
def test_stored_types_and_old_names(dtype, folder):
    def old(name):
        return "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    rewrite(folder, lambda name, value: (name, getattr(value, dtype)().float()))
    expected = on_cpu(folder)
    rewrite(folder, lambda name, value: (old(name), getattr(value, dtype)()))
    assert_same(on_cpu(folder), expected)


def test_an_overflow_is_an_error(folder, device):
    rewrite(folder, lambda name, value: (name, value * 1e30 if "dense.weight" in name else value))
    with pytest.raises(
        ValueError, match=r"overflows float32 in this model$" if device == "cpu" else "overflows|too large"
    ):
        gogpu.Encoder(folder, devices=device).encode("a")


def module(kind, path=""):
    return {"type": f"sentence_transformers.models.{kind}", "path": path}


@pytest.mark.parametrize(
    ("file", "contents", "words"),
    [
        ("config.json", {"model_type": "mpnet"}, 'architecture "mpnet" is not supported'),
        ("config.json", {"model_type": "t5", "hidden_act": {}}, 'architecture "t5"'),
        ("config.json", {"hidden_act": "gelu_new"}, 'activation "gelu_new"'),
        ("config.json", {"position_embedding_type": "relative_key"}, 'position embedding "relative_key"'),
        ("config.json", {"is_decoder": True}, "is_decoder"),
        ("config.json", {"quantization_config": {}}, "quantized weights"),
        ("config.json", {"num_attention_heads": 0}, "128 features in 0 heads"),
        ("config.json", {"num_attention_heads": 5}, "128 features in 5 heads"),
        ("config.json", {"num_hidden_layers": 10**7}, "lack encoder.layer.2.attention.self.query.weight"),
        ("config.json", {"vocab_size": 10**7}, r"expected the shape \(10000000, 128\).* got \(1000, 128\)"),
        ("config.json", b"{", "config.json is damaged"),
        ("config.json", None, "config.json: no such file"),
        ("modules.json", [module("Transformer"), module("Pooling"), module("Dense")], 'module "Dense"'),
        ("modules.json", [{"type": "custom.Transformer"}], 'module "custom.Transformer"'),
        ("modules.json", [module("Transformer")], "names no Pooling"),
        ("modules.json", [module("Transformer", "../model"), module("Pooling")], "outside its folder"),
        ("1_Pooling/config.json", {"pooling_mode_cls_token": True}, r'pooling "cls\+mean"'),
        ("1_Pooling/config.json", {"pooling_mode": "weightedmean"}, 'pooling "weightedmean"'),
        ("sentence_bert_config.json", {"transformer_task": "fill-mask"}, 'task "fill-mask"'),
        ("sentence_bert_config.json", {"tokenizer_args": {"model_max_length": 5}}, "setting tokenizer_args"),
        ("sentence_bert_config.json", {"model_args": {}, "config_args": {}, "query_length": 8}, "setting query_length"),
        ("tokenizer_config.json", {"truncation_side": "left"}, "truncation_side"),
        ("config_sentence_transformers.json", {"model_type": "CrossEncoder"}, '"CrossEncoder" is not supported'),
        ("config_sentence_transformers.json", {"truncate_dim": 8}, "truncate_dim"),
        ("config_sentence_transformers.json", {"default_prompt_name": "x"}, "not among its prompts"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("model.safetensors", None, "pytorch_model.bin are a pickle.*save"),
        ("model.safetensors", b"", "not a safetensors file"),
        ("model.safetensors", b"\xff" * 100, "not a safetensors file"),
        ("model.safetensors", b"version https://git-lfs", "git lfs pull"),
        ("model.safetensors", struct.pack("<Q", 2) + b"[]", "header is damaged"),
    ],
)
def test_refusals(file, contents, words, folder):
    if contents is None:
        (folder / file).unlink()
    elif isinstance(contents, dict):
        edit(folder / file, **contents)
    else:
        (folder / file).write_bytes(contents if isinstance(contents, bytes) else json.dumps(contents).encode())
    with pytest.raises(ValueError, match=f'cannot use the model "{folder}": .*{words}'):
        gogpu.Encoder(folder, devices="cpu")


def test_damaged_weights(folder):
    file = folder / "model.safetensors"
    whole = file.read_bytes()
    start = 8 + struct.unpack_from("<Q", whole)[0]
    for data, words in [
        (whole[:-1], "cut short"),
        (whole[: start + 4] + struct.pack("<f", np.nan) + whole[start + 8 :], "word_embeddings.weight: it holds NaN"),
        (whole.replace(b'"F32"', b'"I32"', 1), 'got "I32"'),
        (whole.replace(b'"F32"', b'"F16"', 1), "expected 256 bytes, got 512"),
        (whole.replace(b"[0,512000]", b"[-1,12000]", 1), "header is damaged"),
    ]:
        file.write_bytes(data)
        with pytest.raises(ValueError, match=words):
            gogpu.Encoder(folder, devices="cpu")
