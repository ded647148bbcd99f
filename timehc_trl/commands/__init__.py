"""One module for each command of `timehc`, each with a `main(argv)`."""
