"""Learning curves from the Monitor files of run folders, a panel per env and a line per run.

python -m benchmarks.curves logs/scores -o docs/curves.png
"""

import argparse
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.ticker import EngFormatter
from stable_baselines3.common.monitor import load_results

from zoo.experiment.runs import list_runs

COLOURS = {"forest_ppo": "#1b7837", "ppo": "#762a83"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("-o", "--output", default="curves.png")
    args = parser.parse_args()
    runs_by_env = defaultdict(list)
    for run in (run for folder in args.folders for run in list_runs(folder)):
        if run.algo in COLOURS:
            runs_by_env[run.env_name].append(run)
    compared = sorted(env for env, runs in runs_by_env.items() if len({r.algo for r in runs}) > 1)

    figure, panels = plt.subplots(
        1, len(compared), figsize=(3.3 * len(compared), 3), squeeze=False, layout="constrained"
    )
    for env, panel in zip(compared, panels[0], strict=True):
        for run in runs_by_env[env]:
            episodes = load_results(run.folder)
            window = 100 if len(episodes) > 1000 else 20
            scores = episodes.r.rolling(window, min_periods=10).mean()
            panel.plot(episodes.l.cumsum(), scores, color=COLOURS[run.algo], linewidth=1.1)
        panel.set(title=env, xlabel="steps")
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0, 0].set_ylabel("training score (running mean)")
    handles = [plt.Line2D([], [], color=colour, label=algo) for algo, colour in COLOURS.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(args.output, dpi=130)


if __name__ == "__main__":
    main()
