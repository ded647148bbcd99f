"""What is not in the paper. Each is off until a setting names it."""
