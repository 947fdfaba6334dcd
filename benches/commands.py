#!/usr/bin/env python3
"""CPU time and peak memory of each command, at a usual size and at ten times that.

Usage: benches/commands.py PLIMSOLL FOLDER [WORD]

The inputs are generated into FOLDER, and reused. With WORD, only the commands that hold it run.
"""

import json
import math
import os
import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

COMMANDS = [
    "simulate --trace trace.csv",
    "simulate --trace trace.csv --policy least-allocated",
    "simulate --trace trace.csv --rebalance",
    "simulate --trace trace.csv --consolidate",
    "compare --trace trace.csv",
    "forecast --trace trace.csv",
    *(f"plan -f market.yaml --objective {it}" for it in ["profit", "cost", "makespan"]),
    *(
        f"plan -f sites.yaml {graph} --objective {objective}"
        for graph in ["graph.json", "graph.dax", "jobs.txt"]
        for objective in ["profit", "cost --deadline {deadline}", "makespan"]
    ),
]
STEPS = 3 * 288
Task = tuple[str, float, int, list[str]]


def trace(rng: random.Random, pods: int) -> Iterator[str]:
    """Three days of workloads with a daily wave, noise and bursts. A pod lives about a day."""
    yield "time,pod,workload,cpu,memory,cpu_request,memory_request\n"
    for workload in range(pods // 4):
        mean, phase = min(rng.lognormvariate(-1.5, 0.8), 1.2), rng.uniform(0, 2 * math.pi)
        swing, memory = rng.uniform(0, 0.8), rng.randint(100, 1500)
        wave = [mean * (1 + swing * math.sin(phase + step * math.pi / 144)) for step in range(STEPS)]
        requests = f"{mean * rng.uniform(0.5, 1.5):.3f},{memory}Mi"
        for replica in range(4):
            life = 0
            for step, level in enumerate(wave):
                life += rng.random() < 1 / 288
                noise = rng.random()
                cpu = level * (3 if noise > 0.997 else 0.8 + 0.4 * noise)
                names = f"app{workload}-{replica}-{life},app{workload}"
                yield f"{step * 300},{names},{cpu:.3f},{memory + int(50 * noise)}Mi,{requests}\n"


def manifest(kind: str, name: str, spec: object) -> str:
    head = f"---\napiVersion: plimsoll.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}"
    return f"{head}\nspec: {json.dumps(spec)}\n"


def suppliers(rng: random.Random, count: int, fee: float) -> Iterator[str]:
    for index in range(count):
        cores, speed = rng.choice([8, 16, 32]), round(rng.uniform(0.7, 2), 2)
        price = {"perCoreHour": round(speed * rng.uniform(0.02, 0.06), 4), "perPeriod": fee * cores}
        spec = {"capacity": {"cpu": cores}, "speed": speed, "price": price, "bandwidth": "100Mi"}
        yield manifest("EdgeSupplier", f"site-{index}", spec)


def market(rng: random.Random, workflows: int) -> Iterator[str]:
    """Chains of one to three sharded tasks, and a supplier for every ten."""
    yield from suppliers(rng, workflows // 10, 0.01)
    for index in range(workflows):
        tasks = [
            {"name": f"t{it}", "shards": rng.randint(1, 20), "duration": f"{rng.randint(5, 60)}m"}
            | ({"dependsOn": [f"t{it - 1}"]} if it else {})
            for it in range(rng.randint(1, 3))
        ]
        terms = {"payment": round(rng.uniform(0.1, 5), 2), "deadline": f"{rng.randint(3, 12)}h"}
        yield manifest("Workflow", f"flow-{index}", terms | {"tasks": tasks})


def graph(rng: random.Random, count: int) -> Iterator[Task]:
    """Twenty layers. Each task is its name, seconds, bytes written and parents."""
    width = count // 20
    for index in range(count):
        above = range(max(index // width - 1, 0) * width, index // width * width)
        parents = [f"t{it}" for it in rng.sample(above, min(len(above), rng.randint(1, 4)))]
        yield f"t{index}", round(rng.lognormvariate(3, 1), 2), rng.randint(1, 10**8), parents


def wfcommons(tasks: list[Task]) -> Iterator[str]:
    specification = {
        "tasks": [{"id": t, "parents": ps, "inputFiles": ps, "outputFiles": [t]} for t, _, _, ps in tasks],
        "files": [{"id": t, "sizeInBytes": size} for t, _, size, _ in tasks],
    }
    execution = {"tasks": [{"id": t, "runtimeInSeconds": seconds} for t, seconds, _, _ in tasks]}
    yield json.dumps({"workflow": {"specification": specification, "execution": execution}}, indent=2)


def dax(tasks: list[Task]) -> Iterator[str]:
    yield "<adag>\n"
    for name, seconds, size, parents in tasks:
        reads = "".join(f'<uses file="{it}" link="input"/>' for it in parents)
        writes = f'<uses file="{name}" link="output" size="{size}"/>'
        yield f'<job id="{name}" runtime="{seconds}">{reads}{writes}</job>\n'
        yield f'<child ref="{name}">' + "".join(f'<parent ref="{it}"/>' for it in parents) + "</child>\n"
    yield "</adag>\n"


def generate(folder: Path, scale: int) -> None:
    rng = random.Random(scale)
    tasks = list(graph(rng, 1000 * scale))
    files = {
        "trace.csv": trace(rng, 600 * scale),
        "market.yaml": market(rng, 200 * scale),
        "sites.yaml": suppliers(random.Random(0), 4, 0),
        "graph.json": wfcommons(tasks),
        "graph.dax": dax(tasks),
        "jobs.txt": (f"{int(seconds * 1000) + 1}\n" for _, seconds, _, _ in tasks),
    }
    folder.mkdir(parents=True)
    for name, lines in files.items():
        with open(folder / name, "w", encoding="utf-8") as file:
            file.writelines(lines)


def measure(command: list[str], folder: Path) -> tuple[float, float]:
    """CPU seconds and MiB."""
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert process.stderr
    errors = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed: {errors}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main(plimsoll: str, root: str, word: str = "") -> None:
    print("| Command | CPU s | at 10× | Ratio | MiB | at 10× |\n|---|--:|--:|--:|--:|--:|")
    for command in filter(lambda it: word in it, COMMANDS):
        results = []
        for scale in [1, 10]:
            folder = Path(root) / str(scale)
            if not folder.exists():
                generate(folder, scale)
            arguments = command.format(deadline=f"{30 * scale}m").split()
            results.append(measure([str(Path(plimsoll).resolve()), *arguments], folder))
        (cpu, memory), (more_cpu, more_memory) = results
        times = f"{cpu:.2f} | {more_cpu:.2f} | {more_cpu / cpu:.1f}"
        print(f"| `{command.format(deadline='D')}` | {times} | {memory:.0f} | {more_memory:.0f} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
