"""Read each prompt once, in training and in generation, with the results of reading it once per reply."""
