from timehc_trl.training.trl_adapter.trainer import DurableTrainer as DurableTrainer
