"""Predictions and run folders with chosen outcomes, judged by the real parser and matcher."""

import json

from timehc_trl import Example
from timehc_trl.evaluation.predictions import PREDICTIONS_FILE, SETTINGS_FILE, Prediction, RunSettings, elect
from timehc_trl.report.paper_tables import LAYOUTS
from timehc_trl.store.journal import encode_row
from timehc_trl.task.judging import JUDGE_VERSION, judge

RIGHT, WRONG, OTHER = "<answer>jar</answer>", "<answer>tin</answer>", "<answer>bag</answer>"
THOUGHT = f"<think>Ivo left before the move.</think>{RIGHT}"
UNPARSED, CUT_OFF = "Who can say?", "<think>Ivo left, and"


def question(name, **fields):
    story = ["The key is in the jar.", "Ivo left.", "Noor moved the key to the tin."]
    story.append(f"It is day {fields.get('story_id', name)}.")
    asked = {"story": story, "question": "Where will Ivo look for the key?", "answer": "jar"}
    return Example(**{"id": str(name), "choices": ["tin", "jar", "bag"]} | asked | fields)


def attempt(reply, example, tokens=10):
    return judge(
        reply, example.answer, example.choices, tokens=tokens, finish_reason="length" if reply == CUT_OFF else "stop"
    )


def answered(example, reply=RIGHT, *, votes=(), waits=(), tokens=10, split=""):
    votes = [attempt(vote, example, tokens) for vote in votes]
    waits = [attempt(stage, example, tokens * (1 + count)) for count, stage in enumerate(waits)]
    final = elect(votes) if votes else waits[-1] if waits else attempt(reply, example, tokens)
    return Prediction(**vars(final), example=example, votes=votes, waits=waits, split=split)


def scoring(right, n, source="custom", prefix="", **fields):
    """`n` predictions, of which the first `right` are correct."""
    examples = [question(f"{source}-{prefix}{index:04}", source=source, **fields) for index in range(n)]
    return [answered(example, RIGHT if index < right else WRONG) for index, example in enumerate(examples)]


def save_run(folder, predictions, **settings):
    folder.mkdir(parents=True)
    defaults = {"model_name_or_path": folder.name, "examples": len(predictions), "judge_version": JUDGE_VERSION}
    (folder / SETTINGS_FILE).write_text(json.dumps(RunSettings(**defaults | settings).to_dict()))
    (folder / PREDICTIONS_FILE).write_bytes(b"".join(encode_row(each.to_dict()) for each in predictions))
    return folder


def on_every_benchmark(right, n=10):
    """Predictions for every column of the paper's tables, `right` of each `n` correct."""
    columns = {column[1:] for layout in LAYOUTS for column in layout.columns}
    return [
        prediction
        for source, task, depth in sorted(columns, key=str)
        for prediction in scoring(right, n, source, f"{task}{depth}", task=task or "", depth=depth)
    ]


# Syntax of every format that the report writes.
AWKWARD_TEXTS = [
    "<script>document.title='changed'</script><img src=x onerror=\"document.title='changed'\">",
    "[bold red]x[/] [/nothing] :smile:",
    "=1+1;=2+2",
    r"100% $\alpha_1^2$ \input{x} #1 & ~ --y }{",
    "*a* | _b_ `c` [d](e) ![f](g) &amp; www.example.invalid",
    "_ünï 心 🙂",
]


def awkward_runs(folder):
    """Each text as a run's name, model, source, task, question and reply."""
    predictions = [
        answered(question(f"{at}-{depth}", source=text, task=text * depth, question=text, depth=depth), text + RIGHT)
        for at, text in enumerate(AWKWARD_TEXTS)
        for depth in (1, 2)
    ]
    return {
        text: save_run(folder / str(at), predictions, model_name_or_path=text, examples=99)
        for at, text in enumerate(AWKWARD_TEXTS)
    }
