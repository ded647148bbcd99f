"""YAML files of settings: finding the shipped ones, and reading anyone's."""

from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from timehc_trl.errors import InputError, refuse_unknown

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the recipes inside the package; a checkout, beside it.
RECIPES = next(folder for folder in (_PACKAGE / "recipes", _PACKAGE.parent / "recipes") if folder.is_dir())
_STUDIES = "studies/"


def recipe_names(studies: bool = False) -> list[str]:
    names = (file.relative_to(RECIPES).with_suffix("").as_posix() for file in RECIPES.rglob("*.yaml"))
    return sorted(name for name in names if name.startswith(_STUDIES) == studies)


def find_recipe(name: str, studies: bool = False) -> Path:
    """A file, or a shipped recipe by its name or by its path in a checkout."""
    shipped = _shipped_name(name)
    if (file := Path(name).expanduser()).is_file():
        return file
    if shipped not in recipe_names(studies):
        raise InputError(f"there is no file {name}; the shipped recipes are {', '.join(recipe_names(studies))}")
    return RECIPES / f"{shipped}.yaml"


class _Loader(yaml.SafeLoader):
    """YAML keeps the last of two equal keys without a word, and a line added to a copied recipe is often one."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if repeated := [key for key, times in keys.items() if times > 1]:
            raise InputError(f"sets {repeated[0]} twice")
        return node


def read_settings(file: Path) -> dict[str, Any]:
    try:
        settings = yaml.load(file.read_bytes(), _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not YAML: {' '.join(str(error).split())}") from error
    except InputError as error:
        raise InputError(f"{file} {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{file} must hold lines of the form `field: value`")
    return {str(name): value for name, value in settings.items()}


def read_recipe(name: str | Path) -> dict[str, Any]:
    """A training recipe's settings. One that names a `base` has that recipe's, apart from those that it sets itself."""
    return _with_bases(find_recipe(str(name)), ())


def _with_bases(file: Path, derived: tuple[Path, ...]) -> dict[str, Any]:
    if file.resolve() in derived:
        raise InputError(f"{file} is its own base")
    settings = read_settings(file)
    if not isinstance(environment := settings.get("env", {}), dict):
        raise InputError(f"{file}: env must hold lines of the form `NAME: value`")
    if "base" not in settings:
        return settings
    inherited = _with_bases(_find_base(settings.pop("base"), file), (*derived, file.resolve()))
    environment = inherited.get("env", {}) | environment
    return inherited | settings | ({"env": environment} if environment else {})


def _find_base(base: Any, file: Path) -> Path:
    """A path counts from the recipe's own folder, so that the recipe means the same wherever it is run from."""
    if not isinstance(base, str):
        raise InputError(f"{file}: base must name one recipe, as in `base: paper/timehc`")
    if (beside := file.parent / Path(base).expanduser()).is_file():
        return beside
    refuse_unknown([_shipped_name(base)], recipe_names(), f"{file}: its base is no file and no shipped recipe: ")
    return RECIPES / f"{_shipped_name(base)}.yaml"


def _shipped_name(name: str) -> str:
    return name.removeprefix("recipes/").removesuffix(".yaml")
