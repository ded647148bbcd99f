import json
import shutil
from urllib.parse import urlsplit

import huggingface_hub
import pytest
from huggingface_hub import constants
from huggingface_hub.utils import get_session

from tests.hub.stand_in import WRITER, StandInHub
from timehc_trl.task.prompts import Prompter

BASE = "Qwen/Qwen2.5-7B-Instruct-1M"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The real client, logged in to a stand-in. A request to any other address fails before it is sent."""
    with StandInHub() as server:

        def stay_on_loopback(request):
            assert request.url.netloc.decode() == urlsplit(server.url).netloc, request.url

        for name, value in {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_CACHE": str(tmp_path / "hub-cache"),
            "HF_TOKEN_PATH": str(tmp_path / "no-token"),
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", server.url)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # It remembers an endpoint.
        monkeypatch.setenv("HF_TOKEN", WRITER)
        monkeypatch.delenv("HUGGING_FACE_HUB_TOKEN", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        huggingface_hub.close_session()
        get_session().event_hooks["request"].insert(0, stay_on_loopback)
        yield server
        huggingface_hub.close_session()
        server.shutdown()


@pytest.fixture
def finished_run(tiny_model, tmp_path):
    """Makes the folder that a trainer leaves. Keywords replace parts of its record."""

    def make(name="run", *, lora=False, paradigm="timehc", system_prompt=None, **changes):
        folder = tmp_path / name
        shutil.copytree(tiny_model, folder)
        if lora:
            from peft import LoraConfig, get_peft_model
            from transformers import AutoModelForCausalLM

            for file in ("model.safetensors", "config.json", "generation_config.json"):
                (folder / file).unlink()
            config = LoraConfig(r=2, target_modules=["v_proj"], init_lora_weights=False, task_type="CAUSAL_LM")
            get_peft_model(AutoModelForCausalLM.from_pretrained(tiny_model), config).save_pretrained(folder)
        Prompter.named(paradigm, system_prompt).save(folder)
        settings = {"learning_rate": 3e-7, "max_completion_length": 4, "max_steps": -1, "temporal_alpha": 0.4}
        settings |= {"output_dir": str(folder), "deepspeed": str(tmp_path / "zero3.json")}
        data = {"name": str(tmp_path / "train.jsonl"), "rows": 1210, "sha256": "ab" * 32, "dropped": {"too_long": 2}}
        record = {
            "format_version": 1,
            "trainer": Prompter.named(paradigm).paradigm.trainer,
            "base_model": tiny_model if lora else BASE,
            "settings": settings,
            "data": data | {"sources": changes.pop("sources", {"tomi": 800, "tombench": 400, "generated": 10})},
            "versions": {"trl": "1.20.0"},
            "processes": 8,
            "hub_ids": {BASE: BASE},
        }
        (folder / "timehc_run.json").write_text(json.dumps(record | changes))
        return folder

    return make
