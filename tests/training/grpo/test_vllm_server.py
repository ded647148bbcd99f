"""Server mode cannot sync weights without CUDA. This runs TRL's own dealing of rows, with a client that echoes."""

from trl.generation.vllm_generation import VLLMGeneration

from tests.training.scripting import RIGHT, WRONG, config, steps_seen, story
from timehc_trl import TimeHCTrainer

# Over two processes, the middle group straddles them, and the second has no twin of its own but that one's half.
EXAMPLES = [story("Ann"), story("Bo"), story("Cy", kind="situation")]


class EchoClient:
    """Right on every story in order. On a twin, right only for Bo."""

    def __init__(self, tokenizer):
        self.tokenizer, self.requests = tokenizer, []

    def generate(self, prompts, n, **sampling):
        texts = self.tokenizer.batch_decode(prompts)
        self.requests.append([n, *(text.split("pear, ")[1].split("?")[0] for text in texts)])
        ordered = [any("\n".join(each.story) in text for each in EXAMPLES) for text in texts]
        replies = [RIGHT if plain or "Bo" in text else WRONG for text, plain in zip(texts, ordered, strict=True)]
        ids = [self.tokenizer.encode(reply) for reply in replies for _ in range(n)]
        return {"prompt_ids": prompts, "completion_ids": ids, "logprobs": [[[0.0]] * len(each) for each in ids]}


def served_step(model, folder, **settings):
    """The requests that a server gets in one step, and the bonuses paid."""
    args = config(folder, prompts_per_step=3, num_generations=4, temporal_mu=1.0, **settings)
    trainer = TimeHCTrainer(model, args=args, train_dataset=EXAMPLES)
    client = EchoClient(trainer.processing_class)
    sampling = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty", "max_completion_length")
    generation = object.__new__(VLLMGeneration)
    vars(generation).update({name: getattr(args, name) for name in sampling}, sync_weights=lambda: None)
    vars(generation).update(mode="server", accelerator=trainer.accelerator, vllm_client=client, logprobs=0)
    vars(generation).update(structured_outputs_regex=None, return_sampling_mask=False)
    args.use_vllm = trainer.use_vllm = True
    args.vllm_mode, trainer.vllm_generation = "server", generation
    trainer._assemble()
    with steps_seen() as steps:
        trainer.train()
    return client.requests, [round(bonus, 3) for bonus in steps[0].rewards["temporal_reward"].flatten().tolist()]


EXPECTED = ([[4, "Ann", "Bo", "Cy"], [4, "Ann", "Bo"]], [0.4] * 4 + [0] * 8)


def test_a_server_gets_each_twin_once_and_its_replies_return_to_their_group(tiny_model, tmp_path):
    assert served_step(tiny_model, tmp_path) == EXPECTED


def test_a_server_gets_every_row_when_replies_are_started_in_different_modes(tiny_model, tmp_path):
    requests, _ = served_step(tiny_model, tmp_path, mode_choice="trained", modes=["intuitive", "deliberate"])
    assert requests == [[1, *["Ann"] * 4, *["Bo"] * 4, *["Cy"] * 4], [1, *["Ann"] * 4, *["Bo"] * 4]]
