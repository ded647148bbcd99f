"""A real model on real benchmark items, through all three backends. It downloads nothing."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path

import pytest
from huggingface_hub import try_to_load_from_cache

from timehc_trl.cli import main
from timehc_trl.evaluation.predictions import read_settings
from timehc_trl.evaluation.run import evaluate_model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

pytestmark = [pytest.mark.vllm, pytest.mark.skipif(not find_spec("vllm"), reason="vLLM is not installed")]


@contextmanager
def vllm_serve(model, log):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", model, "--host=127.0.0.1", f"--port={port}"]
    command += ["--dtype=float32", "--max-model-len=1024", "--enforce-eager"]
    # As the paper's backbone does. The server would apply it to any request that does not set its own.
    command += ['--override-generation-config={"repetition_penalty": 1.5}']
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + 900
            while "Application startup complete" not in log.read_text():
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def test_greedy_float32_replies_agree(benchmark_files, tmp_path, monkeypatch):
    weights = try_to_load_from_cache(MODEL, "model.safetensors")
    if not isinstance(weights, str):
        pytest.skip(f"{MODEL} is not in the cache; run `hf download {MODEL}`")
    monkeypatch.setenv("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    model, data = str(Path(weights).parent), tmp_path / "data"
    main(["data", "prepare", f"--data_dir={benchmark_files}", "--sources=tomi,socialiqa", f"--output_dir={data}"])

    def replies(name, **options):
        run = evaluate_model(model, data, tmp_path / name, limit=100, paradigm="system1", max_new_tokens=12, **options)
        return [(row.reply, row.answer, row.tokens, row.finish_reason) for row in run.predictions]

    runs = {backend: replies(backend, backend=backend, dtype="float32") for backend in ("transformers", "vllm")}
    with vllm_serve(model, tmp_path / "server.log") as address:
        runs["vllm serve"] = replies("served", base_url=address)
    assert read_settings(tmp_path / "served").sampler == [
        {"served_as": [model], "served_from": model, "refused_parameters": []}
    ]

    # Whole replies are compared, since this model seldom writes an answer block and None would always agree.
    assert len(set(runs["transformers"])) > 50
    for first, second in combinations(runs, 2):
        same = sum(ours == theirs for ours, theirs in zip(runs[first], runs[second], strict=True))
        print(f"{first} and {second} agree on {same} of 100")
        assert same >= 98
