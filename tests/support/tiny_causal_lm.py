"""A randomly initialized byte-level causal language model with rotary position embeddings."""

import torch
from tokenizers.pre_tokenizers import ByteLevel
from transformers import GPT2Tokenizer, LlamaConfig, LlamaForCausalLM


def write_tiny_causal_lm(directory):
    tokens = ["<|endoftext|>", *sorted(ByteLevel.alphabet())]
    config = LlamaConfig(
        vocab_size=len(tokens),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        initializer_range=0.1,
        bos_token_id=0,
        eos_token_id=0,
    )
    torch.manual_seed(0)
    LlamaForCausalLM(config).save_pretrained(directory)
    GPT2Tokenizer({token: i for i, token in enumerate(tokens)}, []).save_pretrained(directory)
    return str(directory)
