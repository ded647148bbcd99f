"""Cards for models and data sets, and their upload to the Hugging Face Hub."""

from timehc_trl.training.hub.example_sets import push_dataset
from timehc_trl.training.hub.model_card import write_model_card
from timehc_trl.training.hub.models import push_model
from timehc_trl.training.hub.upload import check_push_access

__all__ = ["check_push_access", "push_dataset", "push_model", "write_model_card"]
