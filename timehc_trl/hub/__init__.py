"""Cards for models and data sets, and their upload to the Hugging Face Hub."""

from timehc_trl.hub.example_sets import push_dataset
from timehc_trl.hub.model_card import write_model_card
from timehc_trl.hub.models import push_model
from timehc_trl.hub.upload import check_push_access

__all__ = ["check_push_access", "push_dataset", "push_model", "write_model_card"]
