"""Every feature's time, from the command line and from Python, beside a peer if it has one."""

import argparse
import ctypes
import io
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import stable_baselines3
from stable_baselines3.common.evaluation import evaluate_policy

import zoo
from benchmarks.timing import bare_steps_per_second, best_seconds, command_seconds
from zoo.experiment.threads import use_threads
from zoo.reports.tables import markdown_table

BREAKOUT = "Breakout-ramNoFrameskip-v4"
BOX_ONLY, SLOW = ("sac", "td3", "ddpg", "tqc", "crossq"), ("dqn", "qrdqn", "ppo_lstm")
TIMED_LOOP = """
#include "agent.c"
long play(const zoo_value *observations, long n) {
    long total = 0;
    for (long i = 1; i < n; i++) {
        zoo_action action;
        const zoo_value *now = observations + i * ZOO_OBSERVATION_SIZE;
        zoo_act(now, now - ZOO_OBSERVATION_SIZE, &action);
        total += action;
    }
    return total;
}
"""


def row(task, seconds, peer=None, peer_seconds=None):
    def shown(time):
        scale, unit = (1, "s") if time >= 0.5 else (1e3, "ms") if time >= 1e-3 else (1e6, "µs")
        return f"{time * scale:.3g} {unit}"

    beside = (
        {"peer": f"{peer}: {shown(peer_seconds)}", "lead": peer_seconds / seconds} if peer else {}
    )
    return {"task": task, "time": shown(seconds), "peer": None, "lead": None} | beside


def start_up():
    def least(*args):
        return min(command_seconds(*args) for _ in range(2))

    yield row("train --help", least("train --help"), "rl-zoo3", least("--help", "rl_zoo3.train"))
    short = "train --algo forest_ppo -n 1000"
    cold = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").resolve())}
    yield row("The first forest run, which compiles", command_seconds(short, env=cold))
    peer = command_seconds("--algo ppo -n 1000", "rl_zoo3.train")
    yield row("A run of 1,000 steps", command_seconds(short, env=cold), "rl-zoo3's PPO", peer)
    shutil.rmtree("logs")


def decisions():
    peer = stable_baselines3.PPO("MlpPolicy", "CartPole-v1", device="cpu")
    for env_id in ("CartPole-v1", BREAKOUT):
        with zoo.load_agent(zoo.find_model(env_id=env_id)) as agent:
            model, seen, raw = agent.model, [], []

            def note(observations, _, seen=seen, raw=raw, env=agent.env.unwrapped):
                seen.append(observations[0].copy())
                raw.append(env.observations[0])

            list(agent.play(1, on_decision=note))
            zoo.export_c(agent, "agent.c")
        if env_id == BREAKOUT:
            peer = stable_baselines3.PPO("MlpPolicy", agent.env, device="cpu")
        name = f"{env_id.split('-')[0]}, {len(model.policy.forest):,} trees"
        for size, calls in ((1, 1000), (10_000, 2)):
            batch = seen[9] if size == 1 else np.resize(seen, (size, len(seen[0])))
            times = [
                best_seconds(lambda m=m, b=batch: m.predict(b, deterministic=True), 5, calls)
                for m in (model, peer)
            ]
            yield row(f"predict {size:,} ({name})", times[0], "PPO.predict", times[1])
        Path("loop.c").write_text(TIMED_LOOP)
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", "loop.c", "-o", f"{env_id}.so"], check=True
        )
        play, raw = ctypes.CDLL(f"./{env_id}.so").play, np.array(raw)
        seconds = best_seconds(lambda play=play, raw=raw: play(raw.ctypes, ctypes.c_long(len(raw))))
        yield row(f"One decision in C ({name})", seconds / (len(raw) - 1))


def with_an_agent():
    path = zoo.find_model(env_id=BREAKOUT)
    model, file = zoo.load_model(path), io.BytesIO()
    yield row("Save the Breakout forest", best_seconds(lambda: model.save(file)))
    yield row("Load it", best_seconds(lambda: zoo.load_model(path)))
    with zoo.load_agent(zoo.find_model(env_id="CartPole-v1"), 10) as agent:
        ours = best_seconds(lambda: list(agent.play(20)))
        theirs = best_seconds(
            lambda: evaluate_policy(agent.model, zoo.make_env("CartPole-v1"), 20), 1
        )
        yield row("Evaluate 20 CartPole episodes", ours, "evaluate_policy", theirs)
    with zoo.load_agent(path, render_mode="rgb_array") as agent:
        for command, function in (
            ("enjoy --n-episodes 1", lambda: list(agent.play(1))),
            ("record_video -o a.mp4", lambda: zoo.record_video(agent, "a.mp4")),
            ("explain -o a", lambda: zoo.write_explanation(zoo.explain(agent), "a")),
            ("export -o a.c", lambda: zoo.export_c(agent, "a.c")),
            ("export -o a.onnx", lambda: zoo.export_onnx(agent, "a.onnx")),
        ):
            yield row(f"zoo {command}", command_seconds(command))
            yield row("The same from Python", best_seconds(function, 1))


def from_another():
    """Logs of the shipped Flappy Bird forest, small and large, and what is made of a teacher."""
    path = zoo.find_model(env_id="FlappyBird-v0")
    tasks = {}
    for size in (2000, 100_000):
        file = f"{size}.csv"
        tasks[f"collect --model {path} -n {size} -o {file}"] = partial(
            zoo.collect, path, f"again-{file}", size
        )
        tasks[f"train --dataset {file}"] = partial(zoo.learn_from_logs, file, verbose=0)
    path = zoo.find_model(env_id="Pendulum-v1")
    tasks[f"distill --model {path} --max-leaves 4 -n 5e4"] = partial(
        zoo.distill, path, max_leaves=4, n_timesteps=50_000, verbose=0
    )
    tasks[f"export --model {path} -o a.c --max-bytes 20000"] = partial(zoo.shrink, path, 20_000)
    for command, function in tasks.items():
        yield row(re.sub(r"--model \S+ ", "", f"zoo {command}"), command_seconds(command))
        yield row("The same from Python", best_seconds(function, 1))


def plotting():
    run = zoo.find_model(env_id=BREAKOUT).parent
    for number in range(100):
        folder = Path(f"many/algo{number % 4}/Env{number % 5}-v0_{number + 1}")
        folder.mkdir(parents=True)
        shutil.copy(run / "0.monitor.csv", folder)
    yield row("zoo plot, 100 runs of 10M steps", command_seconds("plot -f many"))
    yield row("The same from Python", best_seconds(lambda: zoo.plot(["many"], "report"), 1))


def training():
    """With the shipped settings, on one core, on envs that most of them were not tuned to."""
    use_threads(1)
    for algo in (each for each in zoo.ALGORITHMS if each != "tree"):
        env_id = "Pendulum-v1" if algo in BOX_ONLY else "Acrobot-v1"
        steps = 300 if algo in BOX_ONLY else 2000 if algo in SLOW else 16_000
        at_once = {"learning_starts": 100} if algo in BOX_ONLY else {}
        config = zoo.load_config(algo, env_id, hyperparams=at_once, n_timesteps=steps, seed=0)
        zoo.train(config.model_copy(update={"n_timesteps": 200}), zoo.TrainingOptions(verbose=0))
        status = zoo.train(config, zoo.TrainingOptions(verbose=0, eval_freq=0)).run.status()
        bare = 1 / bare_steps_per_second(config.recipe, 2000)
        yield row(
            f"A step of {algo}", status["seconds"] / status["timesteps"], f"bare {env_id}", bare
        )


def main():
    in_order = (start_up, decisions, with_an_agent, from_another, plotting, training)
    parts = {each.__name__: each for each in in_order}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    names = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        print(markdown_table([each for name in names for each in parts[name]()]))


if __name__ == "__main__":
    main()
