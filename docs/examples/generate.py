"""Continues a prompt with distilgpt2, as three requests with different settings in one batch."""

import torch
import transformers

import pluck

MODEL = "distilbert/distilgpt2"
PROMPT = "The heron stood in the shallows and"
# The first request is greedy, the second keeps 40 tokens, and the third keeps a nucleus.
SETTINGS = {
    "temperature": torch.tensor([0.0, 0.8, 1.0]),
    "top_k": torch.tensor([0, 40, 0]),
    "top_p": torch.tensor([1.0, 1.0, 0.9]),
}


@torch.no_grad()
def generate(model, ids, steps, generator):
    cache, new = None, ids
    for _ in range(steps):
        output = model(new, past_key_values=cache)
        new = pluck.sample(output.logits[:, -1], **SETTINGS, generator=generator)[:, None]
        cache, ids = output.past_key_values, torch.cat([ids, new], 1)
    return ids


if __name__ == "__main__":
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval()
    prompts = tokenizer([PROMPT] * 3, return_tensors="pt").input_ids
    for ids in generate(model, prompts, 20, torch.Generator().manual_seed(0)):
        print(repr(tokenizer.decode(ids)))
