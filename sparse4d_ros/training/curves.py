"""Loss curves, as a table and a picture."""

import csv
from pathlib import Path

from matplotlib.figure import Figure

from sparse4d_ros.files import head_of, written_whole


def is_loss_table(path: Path) -> bool:
    return head_of(path).startswith(b"step,total,")


def is_loss_picture(path: Path) -> bool:
    return b"Matplotlib" in head_of(path) and is_loss_table(path.with_suffix(".csv"))


def write_curves(history: list[dict[str, float]], table: Path, picture: Path) -> None:
    with written_whole(table, is_loss_table) as partial, partial.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(history[0]))
        writer.writeheader()
        writer.writerows(history)

    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplots()
    for name in [name for name in history[0] if name != "step"]:
        axes.plot([row["step"] for row in history], [row[name] for row in history], label=name)
    axes.set(xlabel="step", ylabel="loss", yscale="log")
    figure.legend(loc="outside right upper")
    with written_whole(picture, is_loss_picture) as partial:
        figure.savefig(partial)
