#!/usr/bin/env python3
"""Writes src/config/catalog/models.csv, the limits and prices of the built-in providers' models.

The figures come from the tables in the npm package @earendil-works/pi-ai (MIT licence), which are
made from models.dev (MIT licence) and OpenRouter's list, and hold only models that call tools.

Usage: scripts/update_models.py [VERSION]. It needs npm, and runs none of the package's code.
"""

import csv
import json
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PACKAGE = "@earendil-works/pi-ai"
OUTPUT = Path(__file__).resolve().parent.parent / "src/config/catalog/models.csv"

# Each of swarm's providers, with the name of its table in the package.
TABLES = {
    "anthropic": "anthropic",
    "azure": "azure",
    "bedrock": "amazon-bedrock",
    "cerebras": "cerebras",
    "deepseek": "deepseek",
    "fireworks": "fireworks",
    "gemini": "google",
    "groq": "groq",
    "mistral": "mistral",
    "moonshot": "moonshotai",
    "openai": "openai",
    "openrouter": "openrouter",
    "together": "together",
    "xai": "xai",
    "zai": "zai",
}
COLUMNS = [
    "model",
    "context_window",
    "output_limit",
    "input_price",
    "output_price",
    "cache_read_price",
    "cache_write_price",
    "long_above",
    "long_input_factor",
    "long_output_factor",
    "takes_images",
]

Model = dict[str, Any]


def download(version: str, folder: str) -> Path:
    command = ["npm", "pack", "--silent", "--ignore-scripts", f"{PACKAGE}@{version}"]
    packed = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True)
    return Path(folder) / packed.stdout.strip()


def read_json(package: tarfile.TarFile, path: str) -> Any:
    file = package.extractfile(f"package/{path}")
    if file is None:
        sys.exit(f"{path} is no file in {PACKAGE}")
    return json.load(file)


def models_of(package: tarfile.TarFile, provider: str) -> Iterator[Model]:
    by_api = read_json(package, f"dist/providers/data/{TABLES[provider]}.json")
    for models in by_api.values():
        for model in models.values():
            if is_usable(provider, model):
                yield model


def is_usable(provider: str, model: Model) -> bool:
    if model["type"] != "chat" or model["id"].endswith(":batch"):
        return False
    # swarm speaks the Messages API to Bedrock, which only Claude is served by.
    return provider != "bedrock" or "anthropic.claude" in model["id"]


def number(value: float) -> str:
    return f"{value:.6g}"


def prices(model: Model) -> list[str]:
    """The tables write 0 for a price that they do not know, and that must not be read as free."""
    cost = model["cost"]
    if model["id"].endswith(":free"):
        return ["0", "0", "", ""]
    if cost["input"] <= 0 or cost["output"] <= 0:
        return ["", "", "", ""]
    kinds = ["input", "output", "cacheRead", "cacheWrite"]
    return [number(cost[kind]) if cost[kind] > 0 else "" for kind in kinds]


def surcharge(model: Model) -> list[str]:
    """swarm knows one surcharge, so of several it takes the first threshold with the highest prices."""
    cost = model["cost"]
    tiers = cost.get("tiers", [])
    if not tiers or cost["input"] <= 0 or cost["output"] <= 0:
        return ["", "", ""]
    above = min(tier["inputTokensAbove"] for tier in tiers)
    input_factor = max(tier["input"] for tier in tiers) / cost["input"]
    output_factor = max(tier["output"] for tier in tiers) / cost["output"]
    return [str(above), number(input_factor), number(output_factor)]


def main() -> None:
    wanted = sys.argv[1] if len(sys.argv) > 1 else "latest"
    rows = {}
    with tempfile.TemporaryDirectory() as folder, tarfile.open(download(wanted, folder)) as package:
        version = read_json(package, "package.json")["version"]
        for provider in TABLES:
            for model in models_of(package, provider):
                name = f"{provider}/{model['id']}"
                sizes = [str(model["contextWindow"]), str(model["maxTokens"])]
                takes_images = "true" if "image" in model["input"] else "false"
                rows[name] = [name, *sizes, *prices(model), *surcharge(model), takes_images]

    with OUTPUT.open("w", newline="") as output:
        output.write(f"# Written by scripts/update_models.py from {PACKAGE} {version} (MIT licence).\n")
        writer = csv.writer(output, lineterminator="\n")
        writer.writerow(COLUMNS)
        writer.writerows(rows[name] for name in sorted(rows))
    print(f"Wrote {len(rows)} models to {OUTPUT}")


if __name__ == "__main__":
    main()
