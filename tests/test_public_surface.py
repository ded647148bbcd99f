"""What the README, the manual and the notebooks show is the public interface."""

import subprocess
import sys


def test_rewards_data_and_help_start_without_torch():
    program = (
        "import sys, timehc_trl.cli, timehc_trl.commands.data; from timehc_trl import format_reward, load_examples"
    )
    subprocess.run([sys.executable, "-c", f"{program}; sys.exit('torch' in sys.modules)"], check=True)
