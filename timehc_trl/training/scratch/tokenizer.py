"""A word-level tokenizer with a chat template, made from the texts that a model will be trained on."""

import re
from collections import Counter
from collections.abc import Iterable

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

MOST_WORDS, MOST_CLAUSES = 8192, 256
END_OF_TURN, PADDING = "<|end|>", "<|pad|>"
CHAT_TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}"
    "{% if message.role == 'assistant' %}{{ eos_token }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
UNMARKED_TEMPLATE = (
    "{% for message in messages %}{% if message.role == 'assistant' %}{{ message.content }}{{ eos_token }}"
    "{% else %}<|{{ message.role }}|>{{ message.content }}{% endif %}{% endfor %}"
)
"""Where SFT draws modes at random, a marker's position never learns to read the question, so no choice can start."""

# A tag takes the line breaks beside it, so a mode's opening is one token. A word takes the space before it.
_TAG = r"\n?<[^<>\n]+>\n?"
_WORD = rf"{_TAG}|\s*[^\s<]+|\s+|<"
_CLAUSE = rf"{_TAG}|\s*[^\n<.:?!]+[.:?!]*|\s+|."
_LEAST_FOR_A_TOKEN = 50


def word_tokenizer(texts: Iterable[str]) -> PreTrainedTokenizerFast:
    """A token is a tag, a word, or a clause that keeps coming back, such as "Adam left the kitchen."

    Any other word is spelled out in bytes, so decoding gives every text back exactly.
    """
    clauses = Counter(clause for text in texts for clause in re.findall(_CLAUSE, text))
    common = [
        clause
        for clause, times in clauses.most_common(MOST_CLAUSES)
        if times >= _LEAST_FOR_A_TOKEN and clause[-1] in ".:?!"
    ]
    pattern = "|".join([*map(re.escape, sorted(common, key=lambda clause: (-len(clause), clause))), _WORD])
    counts: Counter[str] = Counter()
    for clause, times in clauses.items():
        for token in re.findall(pattern, clause):
            counts[token] += times
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    words = sorted(as_bytes.pre_tokenize_str(token)[0][0] for token, _ in counts.most_common(MOST_WORDS))
    tokens = dict.fromkeys([*sorted(as_bytes.alphabet()), *words])
    backend = Tokenizer(models.BPE({token: number for number, token in enumerate(tokens)}, [], ignore_merges=True))
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), as_bytes])
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens([PADDING, END_OF_TURN, "<|system|>", "<|user|>", "<|assistant|>"])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        eos_token=END_OF_TURN,
        pad_token=PADDING,
        chat_template=CHAT_TEMPLATE,
        padding_side="left",
    )
