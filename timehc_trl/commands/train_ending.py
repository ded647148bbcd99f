"""What the demo and the quickstart share: a folder of their own, and how they end."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from timehc_trl.evaluation.run_folder import Evaluation


def free_folder(name: str) -> Path:
    """`name`, or the first of `name-2`, `name-3` and so on that does not exist."""
    folders = (Path(name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def show_ending(folder: Path, *evaluations: "Evaluation") -> None:
    """A reply and the scores, from the arguments of `print_demo`, and then the path of the run's training page."""
    from timehc_trl.report.demo_summary import print_demo
    from timehc_trl.report.training_page import write_training_page

    print_demo(*evaluations)
    page = write_training_page({folder.name: folder}, folder / "report", overwrite=True)
    print(f"\nTo see how training went, open {page} in a browser.", flush=True)
