"""Writes classes.txt, by asking the tokenizers package about every code point."""

import itertools
import textwrap
from collections import defaultdict
from pathlib import Path

import tokenizers
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers


def bert(step: str) -> normalizers.Normalizer:
    steps = ("clean_text", "handle_chinese_chars", "strip_accents", "lowercase")
    return normalizers.BertNormalizer(**{name: name == step for name in steps}).normalize_str


def ranges(points: list[int]) -> str:
    runs = ([point for _, point in run] for _, run in itertools.groupby(enumerate(points), lambda p: p[1] - p[0]))
    return " ".join(f"{run[0]:x}" + (f"-{run[-1]:x}" if run[1:] else "") for run in runs)


def main() -> None:
    clean, chinese, strip, lower = map(bert, ("clean_text", "handle_chinese_chars", "strip_accents", "lowercase"))
    nfd = normalizers.NFD().normalize_str
    words = pre_tokenizers.BertPreTokenizer().pre_tokenize_str
    runs = pre_tokenizers.ByteLevel(add_prefix_space=False).pre_tokenize_str
    alone = Tokenizer(models.WordLevel({"?": 0}, "?"))
    alone.add_tokens([AddedToken("<x>", single_word=True)])
    tests = {
        "control": lambda c: not clean(c),
        "chinese": lambda c: chinese(c) != c,
        "accent": lambda c: nfd(c) == c and not strip(c),
        "composed": lambda c: nfd(c) != c,
        "combining": lambda c: nfd(c) == c and any(nfd(pair) != pair for pair in ("\u0345" + c, c + "\u0334")),
        "punctuation": lambda c: len(words(f"a{c}a")) == 3,
        "letter": lambda c: len(runs("a" + c)) == 1,
        "number": lambda c: len(runs("1" + c)) == 1,
        "wordlike": lambda c: 1 not in alone.encode("<x>" + c).ids,
    }
    found = defaultdict(list)
    for point in itertools.chain(range(0xD800), range(0xE000, 0x110000)):
        for name, test in tests.items():
            if test(chr(point)):
                found[name].append(point)
        if shift := ord(lower(chr(point))[0]) - point:
            found[f"{shift:+}"].append(point)
    lines = [f"# Written by classes.py, from tokenizers {tokenizers.__version__}. A signed number leads to lower case."]
    for name, points in found.items():
        lines += [f"{name} {part}" for part in textwrap.wrap(ranges(points), 200, break_on_hyphens=False)]
    Path(__file__).with_suffix(".txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
