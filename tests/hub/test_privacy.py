import pytest

from timehc_trl.hub.privacy import public_settings
from timehc_trl.store.names import hub_id, public_name


@pytest.mark.parametrize(
    ("name", "public", "on_hub"),
    [
        ("Qwen/Qwen2.5-7B-Instruct-1M", "Qwen/Qwen2.5-7B-Instruct-1M", True),
        ("/home/ada/.cache/hub/models--deepseek-ai--R1/snapshots/0abc/", "deepseek-ai/R1", True),
        ("/home/ada lovelace/models/qwen/", "qwen", False),
        ("~/qwen", "qwen", False),
        ("../qwen", "qwen", False),
        (r"C:\Users\ada\qwen", "qwen", False),
        ("runs/sft", "sft", False),
        ("secret/checkpoint-500", "checkpoint-500", False),
        ("secret/train.jsonl", "train.jsonl", False),
        ("here/model", "model", False),
    ],
)
def test_a_hub_id_is_kept_and_a_path_is_cut(name, public, on_hub, tmp_path, monkeypatch):
    (tmp_path / "here" / "model").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    assert (public_name(name), hub_id(name)) == (public, public if on_hub else None)


def test_settings_lose_places_and_credentials_at_any_depth():
    harmless = {"seed": 1, "eos_token": "</s>", "system_prompt": "/no_think", "target_modules": r".*\.q_proj"}
    settings = harmless | {
        "output_dir": "out",
        "run_name": "/home/ada/out",
        "hub_token": "secret",
        "vllm_server_host": "node7",
        "webhook": "https://node7/hook",
        "model_init_kwargs": {"token": "secret", "dtype": "float32"},
        "deepspeed": {"offload": {"nvme_path": "/scratch/ada/nvme"}},
        "reward_funcs": ["/home/ada/reward model"],
    }
    assert public_settings(settings) == harmless | {
        "webhook": None,
        "model_init_kwargs": {"dtype": "float32"},
        "deepspeed": {"offload": {"nvme_path": "nvme"}},
        "reward_funcs": ["reward model"],
    }
