"""The files of a model, whether it is a local folder or a Hub id."""

from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, HFValidationError

from timehc_trl.task.errors import InputError


def find_file(model_name_or_path: str, name: str, revision: str | None = None) -> Path | None:
    """One file of a model, downloaded if need be, or None if the model has no such file."""
    if Path(model_name_or_path).is_dir():
        file = Path(model_name_or_path) / name
        return file if file.is_file() else None
    try:
        return Path(hf_hub_download(model_name_or_path, name, revision=revision))
    except EntryNotFoundError:
        return None
    except (HfHubHTTPError, HFValidationError) as error:
        raise InputError(f"{model_name_or_path} is not a folder, nor a model that the Hub serves: {error}") from error
