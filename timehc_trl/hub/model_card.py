"""The card of a trained model."""

import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from huggingface_hub import ModelCardData

from timehc_trl.hub.card_edits import EarlierCard, with_edits
from timehc_trl.hub.cards import fill_template
from timehc_trl.hub.credits import TAGS
from timehc_trl.hub.finished_run import FinishedRun
from timehc_trl.hub.scores import Score, index_entries, read_scores, scores_table
from timehc_trl.hub.upload import CARD_FILE
from timehc_trl.report.table import Table
from timehc_trl.store.markdown import text
from timehc_trl.store.provenance import compare
from timehc_trl.store.records import validated
from timehc_trl.store.run_record import taught_reply_tokens
from timehc_trl.store.writing import whole_file
from timehc_trl.task.example import Example
from timehc_trl.task.prompts import question_text

_MAIN_SETTINGS = (
    *("learning_rate", "num_train_epochs", "max_steps", "prompts_per_step", "num_generations", "beta", "temperature"),
    *("max_prompt_length", "max_completion_length", "max_length", "seed"),
)
_TEMPORAL_SETTINGS = ("twin", "make_twin", "temporal_mode", "temporal_alpha", "temporal_mu")
_QUANTIZATION = (
    *("load_in_4bit", "load_in_8bit"),
    *("bnb_4bit_quant_type", "bnb_4bit_use_double_quant", "bnb_4bit_compute_dtype"),
)
_PEFT_BLANK_CARD = "# Model Card for Model ID"
_BY_PEFT = re.compile(r"base_model:|(?:transformers|lora|### Framework versions)$|- PEFT \d")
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
{loading}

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
    content = model_card(run, read_scores(evaluations, run))
    with whole_file(run.path / CARD_FILE) as stream:
        stream.write(content)
    return run.path / CARD_FILE


def model_card(
    run: FinishedRun,
    scores: Sequence[Score],
    repo_id: str | None = None,
    revision: str | None = None,
    merged: bool = False,
    on_hub: EarlierCard | None = None,
) -> str:
    """With the owner's edits of the cards in the run's folder and `on_hub`, and their scores of the same weights."""
    earlier, kept_scores = [], []
    for card in filter(None, [_local_card(run), on_hub]):
        comparison = compare(card.facts, {"weights": run.weights}, ignore=["scores"])
        if comparison.changed or comparison.unknown:
            earlier.append(card.without_metadata("model-index"))
        else:
            earlier.append(card)
            kept_scores += validated(list[Score], card.facts.get("scores", []), "the earlier card")
    scores = list({score.key: score for score in (*kept_scores, *scores)}.values())

    title = repo_id.rpartition("/")[2] if repo_id else run.path.resolve().name
    is_adapter, paradigm = run.is_adapter and not merged, run.prompter.paradigm
    metadata = ModelCardData(
        base_model=run.base,
        base_model_relation=run.base and ("adapter" if is_adapter else "finetune"),
        library_name="peft" if is_adapter else "transformers",
        pipeline_tag="text-generation",
        tags=[*TAGS, "trl", run.record["trainer"], paradigm.name],
        model_name=title if index_entries(scores) else None,
        eval_results=index_entries(scores) or None,
    )
    stages = [*run.record["earlier_data"], run.record["data"]]
    fresh = fill_template(
        "model_card.md",
        metadata,
        title=title,
        kind="A LoRA adapter for" if is_adapter else "A LoRA adapter merged into" if merged else "A fine-tune of",
        base=run.base,
        paradigm=paradigm.name,
        method=_method(run),
        step=run.record.get("step"),
        best_checkpoint=run.record.get("best_checkpoint"),
        system_prompt=run.prompter.system_prompt,
        number_lines=run.prompter.number_lines,
        reply_forms=[mode.write("...", "...").replace("\n", "") for mode in paradigm.reply_modes],
        usage=_usage(run, repo_id, revision, is_adapter),
        scores=scores_table(scores),
        stages=stages,
        sources=[source for data in stages for source in data["sources"]],
        main_settings=_main_settings(run),
        versions=", ".join(f"{package} {version}" for package, version in run.record["versions"].items()),
        settings=run.record["settings"],
    )
    return with_edits(fresh, {"weights": run.weights, "scores": list(map(asdict, scores))}, earlier)


def _local_card(run: FinishedRun) -> EarlierCard | None:
    """Less what PEFT writes into it at each save, which is no edit of the owner's and holds the base model's path."""
    file = run.path / CARD_FILE
    card = EarlierCard.read(file, str(file)) if file.is_file() else None
    if card is None or _PEFT_BLANK_CARD in card.paragraphs:
        return None
    card = card.without_metadata("base_model").without_metadata("library_name")
    tags = [tag for tag in card.metadata.get("tags") or () if not _BY_PEFT.match(str(tag))]
    paragraphs = [paragraph for paragraph in card.paragraphs if not _BY_PEFT.match(paragraph)]
    return replace(card, metadata=card.metadata | {"tags": tags}, paragraphs=paragraphs)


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


def _usage(run: FinishedRun, repo_id: str | None, revision: str | None, is_adapter: bool) -> str:
    at_revision = f", revision={revision!r}" if revision else ""
    options, from_transformers = 'device_map="auto"', ["AutoTokenizer"]
    if is_adapter and (quantization := run.record["settings"].get("quantization")):
        given = ", ".join(f"{name}={quantization[name]!r}" for name in _QUANTIZATION if name in quantization)
        options += f", quantization_config=BitsAndBytesConfig({given})"
        from_transformers.append("BitsAndBytesConfig")
    if not is_adapter:
        imports, loading = [], f"model = AutoModelForCausalLM.from_pretrained(name{at_revision}, {options})"
    elif run.base or not repo_id:
        imports = ["from peft import AutoPeftModelForCausalLM"]
        loading = f"model = AutoPeftModelForCausalLM.from_pretrained(name{at_revision}, {options})"
    else:
        imports = ["from peft import PeftModel"]
        loading = (
            f'base = AutoModelForCausalLM.from_pretrained("FOLDER_OF_THE_BASE_MODEL", {options})\n'
            f"model = PeftModel.from_pretrained(base, name{at_revision})"
        )
    if "AutoModelForCausalLM" in loading:
        from_transformers.insert(0, "AutoModelForCausalLM")
    imports.append(f"from transformers import {', '.join(from_transformers)}")
    system_prompt, template_switches = run.prompter.system_prompt, run.prompter.chat_template_kwargs
    return _USAGE.format(
        imports="\n".join(imports),
        name=repo_id or ".",
        comment="" if repo_id else "  # this folder",
        revision=at_revision,
        loading=loading,
        switches=f", **{template_switches!r}" if template_switches else "",
        question=question_text(_EXAMPLE, run.prompter.number_lines),
        system=f'    {{"role": "system", "content": {system_prompt!r}}},\n' if system_prompt else "",
        tokens=taught_reply_tokens(run.record) or 2048,
    )


def _main_settings(run: FinishedRun) -> Table:
    settings = run.record["settings"]
    names = _MAIN_SETTINGS + (_TEMPORAL_SETTINGS if run.prompter.paradigm.rewards_order else ())
    overruled = "max_steps" if settings.get("max_steps", -1) == -1 else "num_train_epochs"
    rows = [[name, str(settings[name])] for name in names if name in settings and name != overruled]
    if modes := run.prompter.stored_modes:
        rows.append(["modes", ", ".join(mode["name"] for mode in modes)])
    return Table.of(["Setting", "Value"], [*rows, ["processes", str(run.record["processes"])]])
