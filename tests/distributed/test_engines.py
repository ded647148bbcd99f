import pytest
import torch
from peft import PeftModel
from torch.nn.utils import parameters_to_vector
from transformers import AutoModelForCausalLM

from tests.distributed import worker
from tests.distributed.launching import launch, require
from tests.training.grpo.test_vllm_server import EXPECTED
from tests.training.scripting import relative_error

pytestmark = pytest.mark.distributed

USUAL = ["scripted", "grpo", "sft", "terminated_and_resumed", "savings"]
# For each config: the engine that must be running, and what is run on it.
ENGINES = {
    "ddp": ("DistributedDataParallel", [*USUAL, "served", "options", "reused_and_resumed"]),
    "zero2": ("zero2", USUAL),
    "zero3": ("zero3", [*USUAL, "grpo_bf16", "lora", "options", "ungathered"]),
    "fsdp2": ("fsdp2", USUAL),
    "zero3_offload": ("zero3_offload", ["grpo"]),
    "multi_node": ("zero3", ["grpo"]),
}
MAIN_ENGINES = ["ddp", "zero2", "zero3", "fsdp2"]


@pytest.fixture(scope="module")
def run(tiny_model, tmp_path_factory):
    """A config's results and folder. It is launched once."""
    done = {}

    def get(config):
        require(config, 2)
        if config not in done:
            folder, done[config] = tmp_path_factory.mktemp(config), None
            machines = 2 if config == "multi_node" else 1
            done[config] = launch(config, ENGINES[config][1], tiny_model, folder, machines=machines), folder
        assert done[config], "the launch failed in an earlier test"
        return done[config]

    return get


@pytest.fixture(scope="module")
def one_process(tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("one")
    return worker.scripted(tiny_model, folder)["stock"], folder / "stock"


def weights(folder):
    return parameters_to_vector(AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).parameters())


def assert_trained_and_reloads(found, folder, model, engine):
    assert found["engine"] == [engine, 2]
    norms = [log["grad_norm"] for log in found["log"] if "grad_norm" in log]
    assert len(norms) == 2
    assert min(norms) > 0
    first, last = weights(folder / "checkpoint-1"), weights(folder)
    assert last.equal(weights(folder / "checkpoint-2"))
    assert min((first - weights(model)).abs().max(), (last - first).abs().max()) > 1e-3


@pytest.mark.parametrize("config", MAIN_ENGINES)
def test_two_processes_give_the_rewards_and_the_update_of_one(run, one_process, tiny_model, config):
    (found, folder), (alone, alone_folder) = run(config), one_process
    assert alone["rewards"][0]["temporal_reward"] == pytest.approx([0] * 4 + [0.4, 0.4, 0, 0] * 2)
    start = weights(tiny_model)
    for variant, tolerance in {"shared": 1e-4, "stock": 1e-4, "deferred": 1e-3}.items():
        result = found["scripted"][variant]
        assert result["engine"] == [ENGINES[config][0], 2]
        assert variant == "deferred" or result["rewards"] == alone["rewards"]
        assert (
            relative_error(weights(folder / "scripted" / variant) - start, weights(alone_folder) - start) <= tolerance
        )
        for ours, theirs in zip(result["log"], alone["log"], strict=True):
            assert ours["grad_norm"] == pytest.approx(theirs["grad_norm"], rel=tolerance)
    assert [log.get("temporal/twins_skipped") for log in found["scripted"]["deferred"]["log"]] == [0, 1, None]


@pytest.mark.parametrize("config", MAIN_ENGINES)
def test_uneven_decoding_and_idle_rows_leave_the_update_of_one_process(run, tiny_model, tmp_path, config):
    (found, folder), start = run(config), weights(tiny_model)
    worker.savings(tiny_model, tmp_path, share_prompt=False)
    assert relative_error(weights(folder / "savings") - start, weights(tmp_path) - start) <= 1e-4
    assert min(log["entropy"] for log in found["savings"]) > 5


@pytest.mark.parametrize("config", ENGINES)
def test_grpo_trains_saves_generates_again_and_reloads(run, tiny_model, config):
    found, folder = run(config)
    assert_trained_and_reloads(found["grpo"], folder / "grpo", tiny_model, ENGINES[config][0])
    assert sum("eval_accuracy" in log for log in found["grpo"]["log"]) == 2
    assert sum("temporal/twin_accuracy" in log for log in found["grpo"]["log"]) == 2


@pytest.mark.parametrize("config", MAIN_ENGINES)
def test_sft_trains_saves_and_reloads(run, tiny_model, config):
    found, folder = run(config)
    assert_trained_and_reloads(found["sft"], folder / "sft", tiny_model, ENGINES[config][0])


@pytest.mark.parametrize("config", MAIN_ENGINES)
def test_sigterm_to_one_process_stops_both_and_the_run_resumes_exactly(run, config):
    found, folder = run(config)
    stopped = found["terminated_and_resumed"]
    assert (stopped["codes"], stopped["saved"]) == ([143, 143], ["checkpoint-1"])
    assert weights(folder / "terminated_and_resumed").equal(weights(folder / "grpo"))


@pytest.mark.parametrize("config", ["ddp", "zero3"])
def test_a_trained_choice_and_reused_replies_give_the_update_of_one_process(run, tiny_model, tmp_path, config):
    (found, folder), alone, start = run(config), worker.options(tiny_model, tmp_path), weights(tiny_model)
    for name in alone:
        assert relative_error(weights(folder / "options" / name) - start, weights(tmp_path / name) - start) <= 1e-4
    share = "modes/surface/share"
    assert found["options"]["choice"][0][share] == pytest.approx(alone["choice"][0][share], rel=1e-3)


def test_each_process_resumes_with_the_replies_that_it_was_reusing(run):
    folder = run("ddp")[1] / "reused_and_resumed"
    assert weights(folder / "resumed").equal(weights(folder / "unbroken"))


def test_zero3_refuses_to_generate_from_shards(run):
    assert "ds3_gather_for_generation: false is not supported" in run("zero3")[0]["ungathered"]


def test_zero3_trains_in_bf16(run, tiny_model):
    found, folder = run("zero3")
    assert_trained_and_reloads(found["grpo_bf16"], folder / "grpo_bf16", tiny_model, "zero3")


def test_zero3_with_lora_saves_a_whole_adapter(run, tiny_model):
    found, folder = run("zero3")
    assert found["lora"]["engine"] == ["zero3", 2]
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(tiny_model), folder / "lora")
    # They start at zero, so each was both trained and loaded.
    trained = [value.abs().max() > 0 for name, value in model.named_parameters() if "lora_B" in name]
    assert trained == [True] * 14


def test_a_server_gets_whole_groups_when_one_straddles_two_processes(run):
    assert run("ddp")[0]["served"] == list(EXPECTED)
