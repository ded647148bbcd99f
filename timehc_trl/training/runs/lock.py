"""One run at a time in a folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from accelerate.utils import gather_object

from timehc_trl.errors import InputError
from timehc_trl.store.writing import FOLDER_LOCK, locked_folder


class FolderLock:
    """A run's hold on its `output_dir`. Every process enters it, and the run may enter it again while it holds it."""

    def __init__(self) -> None:
        self._is_held = False

    @contextmanager
    def holding(self, folder: Path, is_main_process: bool) -> Iterator[None]:
        if self._is_held:
            yield
            return
        with ExitStack() as stack:
            refusals = []
            try:
                if is_main_process:
                    stack.enter_context(locked_folder(folder))
            except InputError as error:
                refusals.append(error)
            # Every process stops on a refusal, or the others would wait for the first.
            if refusals := gather_object(refusals):
                raise refusals[0]
            self._is_held = True
            try:
                yield
            finally:
                self._is_held = False


def refuse_if_held(folder: Path) -> None:
    """Creates nothing."""
    if (folder / FOLDER_LOCK).is_file():
        with locked_folder(folder):
            pass
