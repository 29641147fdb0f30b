"""The published GPT-2, with every projection in Kukri, picks the same next token as in torch.

It downloads the model (550 MB), and runs on a GPU or on the emulator.
"""

import argparse

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import kukri.torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("prompt", nargs="?", default="The Eiffel Tower is in the city of")
parser.add_argument("--model", default="openai-community/gpt2", help="a name on the model hub, or a folder")
options = parser.parse_args()

device = "cuda" if torch.cuda.is_available() else "cpu"
tokenizer = AutoTokenizer.from_pretrained(options.model)
model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float16).to(device)
tokens = tokenizer(options.prompt, return_tensors="pt").input_ids.to(device)

with torch.no_grad():
    expected = model(tokens).logits[0, -1]
    kukri.torch.accelerate(model)
    logits = model(tokens).logits[0, -1]

for name, scores in (("torch", expected), ("Kukri", logits)):
    print(f"{name}: {options.prompt}{tokenizer.decode(scores.argmax())}")
print(f"logits of up to {expected.abs().max():.1f} differ by at most {(logits - expected).abs().max():.3f}")
assert logits.argmax() == expected.argmax()
