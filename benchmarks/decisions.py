"""`Scorer` on raw input, beside torch's bare forward pass of a 2 x 256 network on ready tensors."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
import torch
from arena import write_job
from threadpoolctl import threadpool_limits

import journeys
from journeys.worlds import BUILT_IN
from journeys.worlds.simulate import as_frame


def side_by_side(ours, theirs, rounds=15):
    """The median CPU seconds of each, taking turns."""
    seconds = [[], []]
    for _ in range(rounds):
        for call, times in zip((ours, theirs), seconds, strict=True):
            start = time.process_time()
            call()
            times.append(time.process_time() - start)
    return map(statistics.median, seconds)


def start_up(code):
    """CPU seconds of a fresh interpreter's work, with compiled files in place."""
    script = f"import time; t = time.process_time(); {code}; print(time.process_time() - t)"
    quiet = {"stderr": subprocess.DEVNULL, "env": os.environ | {"OMP_NUM_THREADS": "1"}}
    runs = [subprocess.check_output([sys.executable, "-c", script], **quiet) for _ in range(4)]
    return statistics.median(float(run.split()[-1]) for run in runs[1:])


def say(what, ours, theirs, unit, scale):
    print(
        f"{what}: {ours * scale:.2f} {unit} against {theirs * scale:.2f}, ratio {ours / theirs:.2f}"
    )


@torch.inference_mode()
def compare(scorer, frame):
    width, actions = len(scorer.model.encoder.owners), len(scorer.actions)
    layers = [torch.nn.Linear(width, 256), torch.nn.ReLU(), torch.nn.Linear(256, 256)]
    network = torch.nn.Sequential(*layers, torch.nn.ReLU(), torch.nn.Linear(256, actions))
    records, ready = frame.head(2_000).to_dict("records"), torch.randn(len(frame), width)
    rows = ready[: len(records)].split(1)
    times = side_by_side(lambda: [*map(scorer.best, records)], lambda: [*map(network, rows)])
    say("best", *times, "µs a record", 1e6 / len(records))
    for count in (1_000, 5_000, 10_000, 100_000):
        some, batch = frame.head(count), ready[:count]
        times = side_by_side(lambda some=some: scorer.score(some), lambda b=batch: network(b))
        say(f"score of {count:,} rows", *times, "µs a row", 1e6 / count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--world", default="retail_offers", choices=BUILT_IN)
    parser.add_argument("--model", help="one that was trained on that world; by default a new one")
    options = parser.parse_args()
    world = BUILT_IN[options.world]()
    frame = as_frame(world, world.start(100_000, np.random.default_rng(0)))
    frame = frame.astype(dict.fromkeys(world.categories, "str"))
    with tempfile.TemporaryDirectory() as folder:
        if not (model := options.model):
            journeys.train(write_job(options.world, 5_000, 0, folder), model := f"{folder}/model")
        torch.set_num_threads(1)
        with threadpool_limits(1):
            compare(journeys.Scorer.load(model), frame)
        ours = start_up(f"from journeys import Scorer; Scorer.load({model!r})")
        say("import and load, against d3rlpy's import", ours, start_up("import d3rlpy"), "s", 1)


if __name__ == "__main__":
    main()
