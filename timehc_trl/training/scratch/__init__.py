"""A model from nothing: the model, its tokenizer and its optimizer."""
