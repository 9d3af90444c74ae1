"""What a tokeniser makes of texts: their lengths, and whether it knows their script."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

_TEXTS_AT_ONCE = 1024
_SCRIPT_SAMPLE = 200  # Characters that show a text's script.
_UNKNOWN_TOKENS = 0.2  # The share above which a text is not understood.
# A tokeniser that knows a script needs about 0.3 tokens for a letter, and up to 1 for a Chinese or
# Korean character. One that needs more than this spells words out, in letters or bytes.
_FOR_A_LETTER, _FOR_A_SYLLABLE = 0.7, 1.1


class Tokens(NamedTuple):
    """For each text, its tokens before any cut, and whether the model lacks its script."""

    counts: np.ndarray
    is_foreign: np.ndarray


def count_tokens(tokenizer: Any, texts: Sequence[str], prompt: str = "") -> Tokens:
    if not callable(tokenizer):  # Static embeddings and bags of words neither pad nor cut.
        return Tokens(np.array([len(text.split()) for text in texts]), np.zeros(len(texts), bool))
    counts, is_foreign, added = [], [], len(tokenizer(prompt)["input_ids"])
    unknown = tokenizer.unk_token_id
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        part = list(texts[start : start + _TEXTS_AT_ONCE])
        encoded = tokenizer(part, add_special_tokens=False, return_attention_mask=False)
        for text, ids in zip(part, encoded["input_ids"], strict=True):
            counts.append(len(ids) + added)
            is_foreign.append(not text.isascii() and _is_foreign(text, ids, unknown))
    return Tokens(np.array(counts), np.array(is_foreign))


def _is_foreign(text: str, ids: list[int], unknown: int | None) -> bool:
    letters = [char for char in text[:_SCRIPT_SAMPLE] if char.isalpha()]
    if 2 * sum(char.isascii() for char in letters) >= len(letters):
        return False
    # Marks are left out, as some tokenisers drop them.
    spelled_out = len(ids) > sum(
        _FOR_A_SYLLABLE
        if unicodedata.name(char, "").startswith(("CJK", "HANGUL"))
        else _FOR_A_LETTER
        for char in text
        if not (char.isspace() or unicodedata.category(char) == "Mn")
    )
    return spelled_out or sum(token == unknown for token in ids) > _UNKNOWN_TOKENS * len(ids)


def by_length(
    rows: list[int], lengths: np.ndarray, budget: int, size: int | None = None
) -> Iterator[list[int]]:
    """Yields batches of like length, so that little is padded: ``budget`` tokens or ``size`` rows.

    The longest come first, so that a lack of memory shows at once.
    """
    rows, start = sorted(rows, key=lambda row: -lengths[row]), 0
    while start < len(rows):
        end = start + (size or max(1, int(budget // max(1, lengths[rows[start]]))))
        yield rows[start:end]
        start = end
