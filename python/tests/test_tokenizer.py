"""Token ids, against the tokenizers package."""

import json
import random
import shutil
import unicodedata

import pytest
from text_models import MINILM, edit, real_model, tiny_model

import gogpu

tokenizers = pytest.importorskip("tokenizers")
from tokenizers import AddedToken, Regex, Tokenizer, models, processors, trainers  # noqa: E402
from tokenizers import normalizers as n  # noqa: E402
from tokenizers import pre_tokenizers as p  # noqa: E402

PROSE = [
    "Toys that come alive when nobody's looking; they'll play (1995), won't they?",
    "Amélie à Montréal, naïve façade, İstanbul, ΟΔΥΣΣΕΥΣ, Straße, ǅungla",
    "千と千尋の神隠し 臥虎藏龍 기생충 ｶﾞﾝﾀﾞﾑ ＡＢＣ①½ﬁ",
    "Брат 2, وجدة, ואלס עם באשיר, दंगल, องค์บาก",
    "👩‍👩‍👧 🇫🇷 👍🏽 ☃️ $3.50 + 10% = 3,85€ a_b@c.de",
]
ODD = [
    *"\0\t\n\r\x0b\x1f\x7f\x85\xa0\xad\u200b\u200d\u2028\u3000\ufeff\ufffd\ue000\U0010ffff▁Ġ'",
    *"\u0301\u0334\u0345\u0600\u093c\u094d\u1b44\u302e\u3099\ufe0f\U0001d165\U0001d16d\U0001e944",
    *[" ", " ", " ", " ", "  ", "   ", "\r\n", "##", "'s", "'LL", "a" * 100, "b" * 101, "é" * 100, "aaaaa", "....."],
    *[
        "[CLS]",
        "[MASK]",
        "[mask]",
        "[SE",
        "<s>",
        "</s>",
        "<mask>",
        "<pad>",
        "<unk>",
        "<l>",
        "<r>",
        "<w>",
        "<w>x",
        "NEW",
        "néw",
    ],
]
SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
TEMPLATE = processors.TemplateProcessing("<s> <pad> $A </s>", special_tokens=[("<s>", 0), ("<pad>", 1), ("</s>", 2)])


def mixed(count, seed=0):
    draw = random.Random(seed)
    words, letters = " ".join(PROSE).split(), "".join(PROSE)

    def character():
        point = draw.randrange(draw.choice([0x80, 0x800, 0x3400, 0x20000, 0x110000]))
        return " " if 0xD800 <= point < 0xE000 else chr(point)

    kinds = [character, *(lambda pool=pool: draw.choice(pool) for pool in (words, letters, ODD, ODD))]
    return [*PROSE, "", *("".join(draw.choice(kinds)() for _ in range(draw.randrange(30))) for _ in range(count))]


def every_character():
    """Each in the places that tell its class. Planes 4 to 13 hold nothing yet, and 15 and 16 are private."""
    points = [*range(0xD800), *range(0xE000, 0x20000), *range(0x20000, 0x34000, 16), *range(0x2000F, 0x34000, 16)]
    points += [*range(0xE0000, 0xE0200), *range(0x34000, 0x110000, 997)]
    return ["".join(f"a{c}1{c} " for c in map(chr, points[at : at + 16])) for at in range(0, len(points), 16)]


def encoder_for(tokenizer, folder, max_tokens=512):
    """An encoder with the text of a tokenizer.json, and next to no weights."""
    size = Tokenizer.from_str(tokenizer).get_vocab_size()
    sizes = {"hidden": 2, "heads": 1, "layers": 1, "intermediate": 2, "vocabulary": size, "max_tokens": max_tokens}
    shutil.copytree(tiny_model(**sizes), folder, dirs_exist_ok=True)
    (folder / "tokenizer.json").write_text(tokenizer, encoding="utf-8")
    return gogpu.Encoder(folder, devices="cpu")


def assert_same_ids(tokenizer, folder, texts, max_tokens=512):
    reference = Tokenizer.from_str(tokenizer)
    reference.no_padding()
    reference.enable_truncation(max_tokens)
    actual = encoder_for(tokenizer, folder, max_tokens).tokenize(texts)
    for text, ids, expected in zip(texts, actual, reference.encode_batch_fast(texts), strict=True):
        assert ids == expected.ids, ascii(text[:500])


def trained(kind, normalizer, splitter, processor=TEMPLATE):
    options = {"vocab_size": 700, "special_tokens": SPECIALS, "show_progress": False}
    model, trainer = {
        "wordpiece": (models.WordPiece(unk_token="<unk>"), trainers.WordPieceTrainer(**options)),
        "unigram": (models.Unigram(), trainers.UnigramTrainer(unk_token="<unk>", **options)),
        "bpe": (models.BPE(unk_token="<unk>"), trainers.BpeTrainer(**options)),
        "bytes": (models.BPE(), trainers.BpeTrainer(initial_alphabet=p.ByteLevel.alphabet(), **options)),
    }[kind]
    t = Tokenizer(model)
    t.normalizer, t.pre_tokenizer, t.post_processor = normalizer, splitter, processor
    t.train_from_iterator([*PROSE, " ".join(ODD)] * 2, trainer)
    t.add_special_tokens([AddedToken("<l>", lstrip=True), AddedToken("<r>", rstrip=True), "[MASK]", "<w>x"])
    t.add_tokens([AddedToken("<w>", single_word=True), "New", AddedToken("<mask>", lstrip=True)])
    spec = json.loads(t.to_str())
    if kind == "unigram":  # tokenizers reads some 17-digit scores a bit off, and would then have another model
        spec["model"]["vocab"] = [[piece, round(score, 10)] for piece, score in spec["model"]["vocab"]]
    return json.dumps(spec, ensure_ascii=False, separators=(",", ":"))


BERT = processors.BertProcessing(("</s>", 2), ("<s>", 0))
ROBERTA = processors.Sequence([processors.ByteLevel(), processors.RobertaProcessing(("</s>", 2), ("<s>", 0))])
PIPELINES = {
    "uncased": ("wordpiece", n.BertNormalizer(), p.BertPreTokenizer(), BERT),
    "cased": ("wordpiece", n.BertNormalizer(lowercase=False), p.BertPreTokenizer()),
    "accented": ("wordpiece", n.BertNormalizer(False, False, False, True), p.WhitespaceSplit()),
    "stripped": ("bpe", n.BertNormalizer(False, True, True, False), p.BertPreTokenizer()),
    "bytes": ("bytes", None, p.ByteLevel(add_prefix_space=False), ROBERTA),
    "spaced bytes": ("bytes", n.Lowercase(), p.ByteLevel(add_prefix_space=True)),
    "whole bytes": ("bytes", n.Strip(), p.ByteLevel(use_regex=False)),
    "words": ("unigram", n.Replace("'s", "’"), p.Sequence([p.WhitespaceSplit(), p.Metaspace()])),
    "spaces": ("unigram", n.Sequence([n.Strip(left=False), n.Replace(Regex(" {2,}"), "▁")]), p.Metaspace()),
    "first": ("bpe", None, p.Sequence([p.WhitespaceSplit(), p.Metaspace(prepend_scheme="first")])),
    "unsplit": ("bpe", None, p.Metaspace(prepend_scheme="never", split=False)),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_mixed_scripts(name, tmp_path):
    tokenizer = trained(*PIPELINES[name])
    assert_same_ids(tokenizer, tmp_path, mixed(400))
    assert_same_ids(tokenizer, tmp_path, mixed(50, seed=1), max_tokens=9)


@pytest.mark.parametrize("name", ["uncased", "bytes"])
def test_every_character(name, tmp_path):
    # With bytes as the pieces, and a mark before each word, the ids tell all that was done to the text.
    _, normalizer, splitter, processor = PIPELINES[name]
    marker = p.Metaspace("~") if name == "bytes" else p.ByteLevel(add_prefix_space=True, use_regex=False)
    tokenizer = trained("bytes", normalizer, p.Sequence([splitter, marker]), processor)
    assert_same_ids(tokenizer, tmp_path, every_character())


@pytest.mark.parametrize("name", ["uncased", "bytes", "words"])
def test_a_long_text_is_cut_where_the_whole_would_be(name, tmp_path):
    prose = " ".join(mixed(300))
    starts = ["", " " * 30_000, "\0" * 30_000, "z" * 30_000, "a " * 6 + "\u0301" * 30_000]
    # The first part that is read ends within a few thousand bytes, here in each place of some tokens.
    edges = [" " * gap + "toys [MASK] 千と千 <l> play" * 200 for gap in range(2050, 2250, 3)]
    assert_same_ids(trained(*PIPELINES[name]), tmp_path, [start + prose for start in starts] + edges, max_tokens=16)


@pytest.mark.parametrize(
    "name", [MINILM, "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "roberta-base"]
)
def test_real_tokenizers(name, tmp_path):
    tokenizer = (real_model(name, only="tokenizer.json") / "tokenizer.json").read_text(encoding="utf-8")
    texts = [*mixed(1000), *every_character()[:1000], *(unicodedata.normalize("NFD", text) for text in PROSE)]
    assert_same_ids(tokenizer, tmp_path, [*texts, PROSE[2].replace(" ", "") * 1000], max_tokens=128)


def test_a_prefix_space_from_the_tokenizer_config(tmp_path):
    encoder = encoder_for(trained(*PIPELINES["bytes"]), tmp_path)
    edit(tmp_path / "tokenizer_config.json", tokenizer_class="RobertaTokenizer", add_prefix_space=True)
    assert (
        gogpu.Encoder(tmp_path, devices="cpu").tokenize("toys") == encoder.tokenize(" toys") != encoder.tokenize("toys")
    )


def test_older_forms_of_the_file(tmp_path):
    for name in ("uncased", "bytes", "words"):
        spec = json.loads(trained(*PIPELINES[name]))
        del spec["model"]["type"]
        if name == "bytes":
            spec["model"]["merges"] = [" ".join(pair) for pair in spec["model"]["merges"]]
        if name == "words":
            spec["pre_tokenizer"]["pretokenizers"][1] = {
                "type": "Metaspace",
                "replacement": "▁",
                "add_prefix_space": True,
            }
        assert_same_ids(json.dumps(spec), tmp_path, mixed(30))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"normalizer": {"type": "NFKC"}}, 'normalizer "NFKC" is not supported'),
        ({"normalizer": {"type": "Replace", "pattern": {"Regex": "x+"}}}, r'pattern "x\+" is not supported'),
        ({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "////////"}}, "Precompiled .* damaged"),
        ({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Digits"}]}}, '"Digits" is not supported'),
        ({"post_processor": {"type": "Other"}}, 'post-processor "Other" is not supported'),
        ({"post_processor": None}, "adds no special tokens"),
        ({"model": {"type": "WordLevel"}}, 'model "WordLevel" is not supported'),
        ({"model": {"type": "BPE", "byte_fallback": True}}, "byte_fallback is not supported"),
        ({"model": {"type": "BPE", "vocab": {"a": 0}, "merges": ["a b"]}}, 'merges use "b"'),
        ({"model": {"type": "WordPiece", "vocab": {"a": 0}, "unk_token": "?"}}, "lacks the unknown token"),
        ({"model": {"type": "Unigram", "vocab": [["a", 0]], "unk_id": 1}}, "lacks an unknown token"),
        ({"added_tokens": [{"id": 1000, "content": "x"}]}, "has the id 1000, but its weights have 1000 words"),
        ({"added_tokens": [{"id": -1, "content": "x"}]}, "has the id -1"),
        ({"added_tokens": 3}, "tokenizer.json: it is damaged"),
    ],
)
def test_refusals(change, words, tmp_path):
    file = shutil.copytree(tiny_model(), tmp_path / "model") / "tokenizer.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(ValueError, match=words):
        gogpu.Encoder(file.parent, devices="cpu")
