"""Tiny models whose replies depend on their prompts, and what plain `generate` makes of them."""

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, set_seed

from tests.tiny import save_tiny_model
from timehc_trl.sampling.sampler import Request

REQUESTS = [
    Request(
        f"q{at}",
        [{"role": "system", "content": "Answer at once."}, {"role": "user", "content": f"{at} {'think ' * at}?"}],
    )
    for at in range(12)
]


def save_lively_model(folder, model_type="qwen2", **config):
    """With the usual small weights, a random model gives every prompt the same reply."""
    return save_tiny_model(folder, model_type, initializer_range=0.3, **config)


def save_adapter(base, folder, **lora):
    set_seed(1)
    config = LoraConfig(r=4, target_modules=["q_proj", "v_proj"], init_lora_weights=False, **lora)
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(base), config)
    model.save_pretrained(folder)
    return model.eval()


def generated(model, tokenizer, request, max_new_tokens):
    """One greedy reply's tokens, with no batch and no padding."""
    inputs = tokenizer.apply_chat_template(request.messages, add_generation_prompt=True, return_tensors="pt")
    with torch.no_grad():
        output = model.generate(**inputs, max_new_tokens=max_new_tokens, do_sample=False)
    return output[0, inputs["input_ids"].shape[1] :].tolist()


def sampled(sampler, requests, settings):
    results = dict(sampler.sample(requests, settings))
    return [results[at] for at in range(len(requests))]
