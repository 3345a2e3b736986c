"""A randomly initialized BERT that is small enough to train in a test."""

import string

import torch
from transformers import BertConfig, BertModel, BertTokenizer

MAX_TOKENS = 32
WORDS = ["red", "green", "blue", "cat", "dog", "bird", "query", "passage", "film", "the"]


def write_tiny_bert(directory):
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *letters]
    config = BertConfig(
        vocab_size=len(tokens),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=1,
        max_position_embeddings=MAX_TOKENS,
    )
    torch.manual_seed(0)
    BertModel(config).save_pretrained(directory)
    BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained(directory)
    return str(directory)
