"""Whether the Pendulum agents named as arguments end upright from both sides."""

import sys

import zoo


def main():
    for path in sys.argv[1:]:
        seen = []
        with zoo.load_agent(path, n_envs=200) as agent:
            list(agent.play(200, on_decision=lambda now, _, seen=seen: seen.append(now.copy())))
        (cosines, sines, _), ends_upright = seen[0].T, seen[-1][:, 0] > 0.95
        sides = {"left": (cosines < 0) & (sines > 0), "right": (cosines < 0) & (sines < 0)}
        shares = (f"{ends_upright[low].mean():.0%} from the {name}" for name, low in sides.items())
        print(f"{path}: of the starts below the horizontal, upright", *shares)


if __name__ == "__main__":
    main()
