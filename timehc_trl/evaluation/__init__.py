"""Running a model on examples, scoring its replies and reporting what the scores mean."""
