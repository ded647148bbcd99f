"""The belief tracker, its readers of benchmark stories, and the reasoning that it writes."""
