"""A small Llama, trained on batches of three lengths and then evaluated. Prints the seconds that this took."""

import sys
import time

import torch
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(hidden_size=64, intermediate_size=128, num_hidden_layers=4, num_attention_heads=4, vocab_size=256)
model = torch.compile(LlamaForCausalLM(config), backend=sys.argv[1])
started = time.perf_counter()
for length in (12, 20, 28):
    batch = torch.randint(256, (2, length))
    model(input_ids=batch, labels=batch).loss.backward()
with torch.no_grad():
    model.eval()(input_ids=batch)
print(time.perf_counter() - started)
