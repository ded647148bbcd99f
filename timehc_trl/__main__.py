"""`python -m timehc_trl`, and `accelerate launch -m timehc_trl` for an installed package."""

from timehc_trl.cli import main

if __name__ == "__main__":
    main()
