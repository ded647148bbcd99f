"""`timehc init`, its tokenizer, the mix of modes and Muon."""

from collections import Counter
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.data.stories.test_accounts import TERSE
from tests.tiny import PREFILLING_TEMPLATE, tiny_tokenizer
from tests.training.test_sft import sft, split_by_mask
from timehc_trl import InputError, TimeHCSFTConfig, generate_examples
from timehc_trl.cli import main
from timehc_trl.data.writing import write_examples
from timehc_trl.task.modes import MODES, Mode
from timehc_trl.task.prompts import question_text
from timehc_trl.task.replies import parse_reply
from timehc_trl.training.scratch import optimizer
from timehc_trl.training.scratch.optimizer import MuonWithAdamW
from timehc_trl.training.targets import reasoning_for

MIX = {"paradigm": "hc", "system_prompt": "", "mode_mix": ["intuitive=6", "surface=1", "deliberate=3"]}

pytestmark = pytest.mark.filterwarnings("ignore:these settings could not be balanced")


@pytest.fixture(scope="module")
def examples():
    return list(generate_examples(300, TERSE))


@pytest.fixture(scope="module")
def stories(examples, tmp_path_factory):
    write_examples(examples, file := tmp_path_factory.mktemp("stories") / "train.jsonl")
    return file


def init(stories, folder, *flags):
    main(["init", "--dataset_name", str(stories), "--output_dir", str(folder), "--hidden_size", "16", *flags])
    return folder


@pytest.fixture(scope="module")
def blank(stories, tmp_path_factory):
    return init(stories, tmp_path_factory.mktemp("blank"))


def test_the_tokenizer_gives_every_text_back(blank):
    tokenizer = AutoTokenizer.from_pretrained(blank)
    texts = ["Zoë  said: 心 <b>x\n\n< 3 ...\t", "<answer> box </answer>\n", "Adam left the kitchen.x"]
    for example in generate_examples(30, TERSE, split="test"):
        texts += [question_text(example), *(mode.write("box", reasoning_for(example, mode)) for mode in MODES.values())]
    assert [tokenizer.decode(tokenizer.encode(text)) for text in texts] == texts


def test_an_opening_is_one_token_and_so_is_a_common_clause(blank):
    tokenizer = AutoTokenizer.from_pretrained(blank)
    for mode in MODES.values():
        assert tokenizer.encode(mode.opening) == tokenizer.encode(mode.write("box", "Adam saw that."))[:1]
    assert len(tokenizer.encode("\nAdam left the kitchen. Adam away: bag.")) == 3


def test_without_a_marker_the_reply_follows_the_question(blank, stories, tmp_path):
    turns = [{"role": "user", "content": "Where?"}, {"role": "assistant", "content": "Here."}]
    marked, bare = map(AutoTokenizer.from_pretrained, (blank, init(stories, tmp_path, "--no_reply_marker")))
    assert marked.apply_chat_template(turns[:1], add_generation_prompt=True, tokenize=False).endswith("<|assistant|>")
    assert bare.apply_chat_template(turns[:1], add_generation_prompt=True, tokenize=False) == "<|user|>Where?"
    assert bare.apply_chat_template(turns, tokenize=False) == "<|user|>Where?Here.<|end|>"


def test_the_seed_decides_the_weights(blank, stories, tmp_path):
    first = (blank / "model.safetensors").read_bytes()
    assert (init(stories, tmp_path, "--seed", "1") / "model.safetensors").read_bytes() != first
    assert (init(stories, tmp_path, "--overwrite") / "model.safetensors").read_bytes() == first


def test_init_overwrites_only_the_very_model_that_it_wrote(blank, stories, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        init(stories, blank)
    assert "already holds a model" in capsys.readouterr().err
    trained = AutoModelForCausalLM.from_pretrained(init(stories, tmp_path))
    trained.lm_head.weight.data += 1
    trained.save_pretrained(tmp_path)
    weights = (tmp_path / "model.safetensors").read_bytes()
    with pytest.raises(SystemExit, match="2"):
        init(stories, tmp_path, "--overwrite")
    assert "did not write" in capsys.readouterr().err
    assert (tmp_path / "model.safetensors").read_bytes() == weights


@pytest.mark.parametrize(
    ("present", "flags", "cause"),
    [
        ("config.json", ["--overwrite"], "did not write"),
        ("timehc_run.json", ["--overwrite"], "did not write"),
        (None, ["--num_attention_heads", "3"], "multiple of 6"),
        (None, ["--num_hidden_layers", "0"], "at least 1"),
        (None, ["--num_hidden_layers", "1000000"], "the limit is 128"),
        (None, ["--hidden_size", str(2**40)], "more than the limit"),
        (None, ["--intermediate_size", str(10**30)], "more than the limit"),
        (None, ["--seed", str(2**64)], "from 0 to 4294967295"),
    ],
)
def test_init_refuses_and_writes_nothing(stories, tmp_path, capsys, present, flags, cause):
    if present:
        (tmp_path / present).write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        init(stories, tmp_path, *flags)
    assert cause in capsys.readouterr().err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"] * bool(present)


def test_a_mix_teaches_each_mode_by_its_weight_with_its_own_account(blank, examples, tmp_path):
    trainer, taught = sft(blank, tmp_path, examples, **MIX), Counter()
    for row, example in enumerate(examples):
        reply = parse_reply(split_by_mask(trainer, row)[1].removesuffix("<|end|>"))
        accounts = {"intuitive": "", "surface": example.surface_reasoning, "deliberate": example.reasoning}
        assert (reply.reasoning, reply.answer) == (accounts[reply.mode], example.answer)
        taught[reply.mode] += 1 / len(examples)
    assert taught == pytest.approx({"intuitive": 0.6, "surface": 0.1, "deliberate": 0.3}, abs=0.06)


def test_a_mode_of_ones_own_reads_its_column(blank, examples, tmp_path):
    example = replace(examples[0], extra={"hunch_reasoning": "It feels so."})
    modes = ["intuitive", Mode("hunch", "hunch", "Guess")]
    trainer = sft(blank, tmp_path, [example], **MIX | {"modes": modes, "mode_mix": ["hunch=1"]})
    assert split_by_mask(trainer)[1].startswith("<hunch>\nIt feels so.\n</hunch>")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"mode_mix": ["deliberate"]}, "weights above 0"),
        ({"mode_mix": ["deliberate=-1"]}, "weights above 0"),
        ({"mode_mix": ["quick=1"]}, "no mode 'quick'"),
        ({"mode_mix": ["surface=1", "surface=2"]}, "twice"),
        ({"paradigm": "direct_sft"}, "no mode 'intuitive'"),
        ({"format_only": True}, "keep one"),
        ({"muon_learning_rate": 0.0}, "above 0"),
    ],
)
def test_bad_settings_are_refused(tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        TimeHCSFTConfig(str(tmp_path), **MIX | settings)


def test_a_mix_that_cannot_be_taught_is_refused(blank, examples, tmp_path):
    with pytest.raises(InputError, match=r"needs surface_reasoning.*--with_reasoning"):
        sft(blank, tmp_path, [replace(each, surface_reasoning="") for each in examples], **MIX)
    with pytest.raises(InputError, match="only the deliberate mode"):
        sft(blank, tmp_path, examples, {"processing_class": tiny_tokenizer(PREFILLING_TEMPLATE)}, **MIX)


def test_muon_takes_the_steps_of_torchs_own_optimizers(blank, tmp_path):
    ours, theirs, start = (AutoModelForCausalLM.from_pretrained(blank) for _ in range(3))
    args = TimeHCSFTConfig(str(tmp_path), learning_rate=0.005, muon_learning_rate=0.02, weight_decay=0.1)
    named = dict(theirs.named_parameters())
    optimizers = [
        MuonWithAdamW(ours, args),
        torch.optim.Muon([each for name, each in named.items() if "proj" in name], 0.02, weight_decay=0.1),
        torch.optim.AdamW([each for name, each in named.items() if "proj" not in name], 0.005, weight_decay=0),
    ]
    torch.manual_seed(0)
    for _ in range(3):
        for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for each in optimizers:
            each.step()
    for one, other, first in zip(ours.parameters(), theirs.parameters(), start.parameters(), strict=True):
        # Torch's Muon rounds to bf16.
        assert (one - other).norm() < 0.05 * (other - first).norm()


@pytest.mark.parametrize("shape", [(512, 600), (600, 512)])
@pytest.mark.parametrize("rank", [0, 3, 512])
def test_muon_takes_the_same_step_from_a_large_matrixs_eigenvalues(shape, rank, monkeypatch):
    torch.manual_seed(0)
    gradient = (torch.randn(shape[0], rank) * torch.logspace(0, -3, rank) @ torch.randn(rank, shape[1]))[None]
    from_eigenvalues = optimizer._orthogonal(gradient)
    monkeypatch.setattr(optimizer, "_ROWS_FOR_EIGENVALUES", 10**6)
    iterated = optimizer._orthogonal(gradient)
    assert (from_eigenvalues - iterated).norm() <= 5e-3 * iterated.norm()


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
@pytest.mark.parametrize("rows", [8, 512])
def test_muon_leaves_a_gradient_that_is_not_finite_to_the_guard_against_divergence(rows, value):
    gradients = torch.randn(2, rows, 600, generator=torch.Generator().manual_seed(0))
    gradients[0, 3, 5] = value
    spoiled, sound = optimizer._orthogonal(gradients)
    assert not spoiled.isfinite().all()
    assert sound.isfinite().all()


def test_a_muon_run_resumes_exactly(blank, examples, tmp_path):
    settings = MIX | {"muon_learning_rate": 0.02, "max_steps": 3, "save_strategy": "steps", "save_steps": 1}
    whole = sft(blank, tmp_path / "whole", examples[:8], **settings)
    whole.train()
    assert isinstance(whole.optimizer.optimizer, MuonWithAdamW)
    sft(blank, tmp_path / "resumed", examples[:8], **settings).train(tmp_path / "whole" / "checkpoint-1")
    weights = [load_file(tmp_path / name / "checkpoint-3" / "model.safetensors") for name in ("whole", "resumed")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
