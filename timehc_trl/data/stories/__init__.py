"""Generated stories, labelled by a belief tracker."""

from timehc_trl.data.stories.generator import generate_examples
from timehc_trl.data.stories.settings import StorySettings

__all__ = ["StorySettings", "generate_examples"]
