"""The card of a trained model."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from timehc_trl.hub.credits import CITATION, PAPER, TAGS, model_link, sources_table, terms
from timehc_trl.hub.finished_run import FinishedRun
from timehc_trl.hub.results import Result, model_index, read_results, results_section
from timehc_trl.store.markdown import card, code_block, table, text
from timehc_trl.store.names import hub_id
from timehc_trl.task.example import Example
from timehc_trl.task.prompts import question_text

_MAIN_SETTINGS = (
    *("learning_rate", "num_train_epochs", "max_steps", "prompts_per_step", "num_generations", "beta", "temperature"),
    *("max_prompt_length", "max_completion_length", "max_length", "seed"),
)
_TEMPORAL_SETTINGS = ("twin", "make_twin", "temporal_mode", "temporal_alpha", "temporal_mu")
_EXAMPLE = Example(
    id="card",
    story=["Mira put the ticket in the drawer.", "Mira left the office.", "Tom moved the ticket to the folder."],
    question="Where will Mira look for the ticket?",
    choices=["drawer", "folder"],
    answer="drawer",
)
_USAGE = """\
{imports}

name = {name!r}{comment}
tokenizer = AutoTokenizer.from_pretrained(name{revision})
model = {loader}.from_pretrained(name{revision}, device_map="auto")

question = \"\"\"{question}\"\"\"
messages = [
{system}    {{"role": "user", "content": question}},
]
inputs = tokenizer.apply_chat_template(
    messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"{switches}
)
output = model.generate(**inputs.to(model.device), max_new_tokens={tokens}, do_sample=False, repetition_penalty=1.0)
print(tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))"""


def write_model_card(folder: str | Path, evaluations: Sequence[str | Path] = ()) -> Path:
    """Write README.md in a finished run's folder. `evaluations` are output folders of `timehc eval` on that model."""
    run = FinishedRun.read(folder)
    file = run.path / "README.md"
    file.write_text(model_card(run, read_results(evaluations, run)), encoding="utf-8")
    return file


def model_card(
    run: FinishedRun,
    results: Sequence[Result],
    repo_id: str | None = None,
    revision: str | None = None,
    merged: bool = False,
) -> str:
    name = repo_id.rpartition("/")[2] if repo_id else run.path.resolve().name
    is_adapter = run.is_adapter and not merged
    # An adapter is of use only on the very weights that it was trained on, not on their first ancestor.
    base_name = run.record["started_from" if is_adapter else "base_model"]
    paradigm, base = run.prompter.paradigm, hub_id(base_name)
    metadata = {
        "base_model": base,
        "base_model_relation": base and ("adapter" if is_adapter else "finetune"),
        "library_name": "peft" if is_adapter else "transformers",
        "pipeline_tag": "text-generation",
        "tags": [*TAGS, "trl", run.record["trainer"], paradigm.name],
        "model-index": model_index(name, results),
    }
    kind = "A LoRA adapter for" if is_adapter else "A LoRA adapter merged into" if merged else "A fine-tune of"
    origin = model_link(base_name) if base else f"a local model ({text(base_name) or 'unnamed'})"
    summary = (
        f"{kind} {origin}, trained for social reasoning with timehc-trl under the `{paradigm.name}` paradigm of"
        f" [TimeHC-RL]({PAPER}): {_method(run)}."
    )
    if is_adapter and not base:
        summary += " It loads only where a copy of that model lies in a folder of that name."
    if run.record["earlier_data"]:
        summary += " It builds on an earlier run, whose data is listed below."
    blocks = [f"# {text(name)}", summary, *_prompt(run), *_usage(run, repo_id, revision, is_adapter)]
    return card(metadata, [*blocks, *results_section(results), *_data(run), *_settings(run), CITATION])


def _method(run: FinishedRun) -> str:
    paradigm, settings = run.prompter.paradigm, run.record["settings"]
    if settings.get("format_only"):
        return "only a supervised warm-up, which teaches the form of a reply"
    if paradigm.trainer == "sft":
        taught = "a teacher's model-labelled reasoning, then the answer" if paradigm.modes else "the answer alone"
        return f"supervised fine-tuning on {taught}"
    rewards = {"format": paradigm.rewards_format, "accuracy": True, "temporal": paradigm.rewards_order}
    paid = settings.get("reward_funcs") or [name for name, used in rewards.items() if used]
    return f"GRPO, rewarded by {' + '.join(map(text, paid))}"


def _prompt(run: FinishedRun) -> list[str]:
    system_prompt, modes = run.prompter.system_prompt, run.prompter.paradigm.reply_modes
    blocks = ["## Prompt"]
    if system_prompt:
        blocks += ["It was trained with exactly this system prompt:", code_block(system_prompt)]
    else:
        blocks.append("It was trained with no system prompt.")
    if not modes:
        return [*blocks, "It was taught to reply with the answer alone."]
    formats = "\n".join(mode.write("...", "...").replace("\n", "") for mode in modes)
    return [
        *blocks,
        f"It was asked to reply in {'one of these forms' if modes[1:] else 'this form'}:",
        code_block(formats),
    ]


def _usage(run: FinishedRun, repo_id: str | None, revision: str | None, is_adapter: bool) -> list[str]:
    loader = "AutoPeftModelForCausalLM" if is_adapter else "AutoModelForCausalLM"
    system_prompt = run.prompter.system_prompt
    longest = run.record["settings"].get("max_completion_length")
    code = _USAGE.format(
        imports=f"from peft import {loader}\nfrom transformers import AutoTokenizer"
        if is_adapter
        else f"from transformers import {loader}, AutoTokenizer",
        name=repo_id or ".",
        comment="" if repo_id else "  # this folder",
        revision=f", revision={revision!r}" if revision else "",
        loader=loader,
        switches=f", **{switches!r}" if (switches := run.prompter.chat_template_kwargs) else "",
        question=question_text(_EXAMPLE),
        system=f'    {{"role": "system", "content": {system_prompt!r}}},\n' if system_prompt else "",
        tokens=longest if isinstance(longest, int) else 2048,
    )
    return ["## Usage", code_block(code, "python")]


def _data(run: FinishedRun) -> list[str]:
    stages = [*run.record["earlier_data"], run.record["data"]]
    blocks = ["## Training data"]
    for data in stages:
        stage = "" if len(stages) == 1 else "This run: " if data is stages[-1] else "An earlier run: "
        origin = f" from {text(data['name'])}" if data["name"] else ""
        summary = f"{stage}{data['rows']:,} rows{origin} (SHA-256 {text(data['sha256'])})."
        if dropped := [f"{text(reason)} {rows:,}" for reason, rows in data["dropped"].items() if rows]:
            summary += f" Left out: {', '.join(dropped)}."
        blocks += [summary, sources_table(data["sources"])]
    all_sources = [source for data in stages for source in data["sources"]]
    return [*blocks, terms(all_sources), "The base model's licence applies as well."]


def _settings(run: FinishedRun) -> list[str]:
    settings = run.record["settings"]
    names = _MAIN_SETTINGS + (_TEMPORAL_SETTINGS if run.prompter.paradigm.rewards_order else ())
    overruled = "max_steps" if settings.get("max_steps", -1) == -1 else "num_train_epochs"
    rows = [[name, text(settings[name])] for name in names if settings.get(name) is not None and name != overruled]
    if modes := run.prompter.stored_modes:
        rows.append(["modes", text(", ".join(mode["name"] for mode in modes))])
    versions = ", ".join(text(f"{package} {version}") for package, version in run.record["versions"].items())
    return [
        "## Settings",
        table(["Setting", "Value"], [*rows, ["processes", str(run.record["processes"])]]),
        f"Versions: {versions}.",
        "<details><summary>Every setting</summary>",
        code_block(yaml.safe_dump(settings, allow_unicode=True).rstrip(), "yaml"),
        "</details>",
    ]
