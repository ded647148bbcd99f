from huggingface_hub import hf_hub_download

from tests.hub.stand_in import Repo
from timehc_trl.hub.public_settings import public_settings
from timehc_trl.store.names import hub_ids


def test_a_name_is_a_hub_id_only_once_it_has_been_loaded_from_there(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hub.repos["model", "ada/base"] = Repo(branches={"main": {"config.json": b"{}"}})
    assert hub_ids("ada/base") == {}
    snapshot = hf_hub_download("ada/base", "config.json").removesuffix("/config.json")
    paths = ["acme/sft", "/home/ada/base", "~/base", r"C:\Users\ada\base", "", "x" * 300 + "/base"]
    assert hub_ids("ada/base", snapshot, *paths) == {"ada/base": "ada/base", snapshot: "ada/base"}
    (tmp_path / "ada" / "base").mkdir(parents=True)
    assert hub_ids("ada/base") == {}


def test_only_numbers_and_listed_words_are_public_at_any_depth():
    harmless = {"seed": 1, "bf16": True, "reward_weights": [1, 0.5], "loss_type": "dapo", "system_prompt": "/no_think"}
    settings = harmless | {
        "output_dir": "out",
        "hub_token": "secret",
        "vllm_server_host": "node7",
        "a_setting_of_the_next_trl": "node7",
        "optim": "/home/ada/optimizer",
        "model_init_kwargs": {"token": "secret", "dtype": "float32"},
        "deepspeed": {"offload": {"nvme_path": "/scratch/ada/nvme"}},
        "reward_funcs": ["format_reward", "/home/ada/mine.py:polite", "/home/ada/reward model"],
    }
    assert public_settings(settings) == harmless | {
        "model_init_kwargs": {"dtype": "float32"},
        "reward_funcs": ["format_reward", "polite", "custom"],
    }
