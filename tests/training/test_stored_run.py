import json
import shutil
from pathlib import Path

from tests.training.scripting import config, story, varied_reward
from timehc_trl import TimeHCTrainer, evaluate_model
from timehc_trl.store.run_record import RUN_FILE

STORED = Path(__file__).parents[1] / "stored" / "training_v1"
EXAMPLES = [story("Ann"), story("Bo")]


def trainer_for(folder, steps):
    settings = {"prompts_per_step": 1, "num_generations": 2, "save_strategy": "steps", "max_steps": steps}
    return TimeHCTrainer(folder / "model", varied_reward, config(folder / "run", **settings), EXAMPLES)


def test_a_first_format_checkpoint_is_evaluated_and_resumed(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    checkpoint = tmp_path / "run" / "checkpoint-1"
    record = json.loads((checkpoint / RUN_FILE).read_bytes())
    record["base_model"] = record["started_from"] = str((tmp_path / "model").resolve())
    (checkpoint / RUN_FILE).write_text(json.dumps(record))

    evaluation = evaluate_model(str(checkpoint), EXAMPLES, backend="transformers", max_new_tokens=2, progress=False)
    assert (evaluation.settings.paradigm, evaluation.settings.system_prompt) == ("timehc", "Pick one of three modes.")

    trainer = trainer_for(tmp_path, steps=2)
    trainer.train(resume_from_checkpoint=True)
    assert [log["step"] for log in trainer.state.log_history if "loss" in log] == [1, 2]
    assert {int(state["step"]) for state in trainer.optimizer.state.values()} == {2}
