"""Loss curves, as a table and a picture."""

import csv
from pathlib import Path

from matplotlib.figure import Figure

from sparse4d_ros.files import written_whole


def write_curves(history: list[dict[str, float]], table: Path, picture: Path) -> None:
    with written_whole(table) as partial, partial.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(history[0]))
        writer.writeheader()
        writer.writerows(history)

    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplots()
    for name in [name for name in history[0] if name != "step"]:
        axes.plot([row["step"] for row in history], [row[name] for row in history], label=name)
    axes.set(xlabel="step", ylabel="loss", yscale="log")
    figure.legend(loc="outside right upper")
    with written_whole(picture) as partial:
        figure.savefig(partial)
