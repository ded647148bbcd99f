from pathlib import Path

import pytest

pytestmark = pytest.mark.notebooks

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


@pytest.fixture(scope="module")
def execute(tiny_model, tmp_path_factory):
    """Runs a notebook once, with small settings after its own, and returns all that it showed."""
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    folder, shown = tmp_path_factory.mktemp("notebooks"), {}

    def run(name, settings=""):
        if name not in shown:
            notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
            for cell in notebook.cells:
                if "parameters" in cell.metadata.get("tags", ()):
                    cell.source += f"\nMODEL, WARMUP_STEPS, STEPS, QUESTIONS = {tiny_model!r}, 1, 2, 4\n{settings}"
            nbclient.execute(notebook, cwd=folder)
            shown[name] = [str(cell.outputs) for cell in notebook.cells if cell.cell_type == "code"]
        return shown[name]

    return run


def test_the_method(execute):
    shown = execute("1_the_method")
    assert "[0.0, 0.4, 0.4, 0.4]" in shown[3]
    assert shown[-1].count("-1.155,  0.577,  0.577") == 2


def test_training(execute):
    assert execute("2_train")[-2].count("<img") >= 8


def test_evaluation(execute):
    execute("2_train")
    assert "order gap" in execute("3_evaluate")[-1].lower()


def test_own_data_and_reward(execute):
    shown = execute("4_your_data_and_reward")
    assert "answer='oven'" in shown[1].replace("\\", "")
    assert "execute_result" in shown[2]
    assert all(name in shown[-1] for name in ("<timeline>", ":without_an_event", ":only_if_the_twin_fails"))


def test_from_a_benchmark(execute, benchmark_files):
    shown = execute(
        "5_from_a_benchmark", f"SFT_STEPS, REPLY_TOKENS, PREPARE_FLAGS = 2, 8, '--data_dir {benchmark_files}'"
    )
    assert "Δ timehc − sft" in shown[-2] and "Published by Hou et al." in shown[-2]
    assert "Answer: " in shown[-1]
