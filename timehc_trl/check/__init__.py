"""`timehc check`: will this machine run this recipe, correctly, and how fast."""
