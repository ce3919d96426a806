"""Generates text with a small Llama of random weights: sampling, a growing cache, many tiny read-backs."""

import digest
import torch
import transformers

torch.manual_seed(0)
config = transformers.LlamaConfig(
    vocab_size=1000, hidden_size=256, intermediate_size=512, num_hidden_layers=2, num_attention_heads=4
)
model = transformers.LlamaForCausalLM(config).eval().to("cuda", torch.bfloat16)
prompt = torch.randint(3, 1000, (2, 8)).cuda()
tokens = model.generate(prompt, max_new_tokens=32, do_sample=True, top_k=20, pad_token_id=0)
digest.show(tokens.cpu().numpy())
