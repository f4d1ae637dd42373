"""`sparse4d download`"""

from typer import echo

from sparse4d_ros.cli import options


def download(model: options.Model = None) -> None:
    """Fetch a model's released weights ahead of time, and print where they are."""
    from sparse4d_ros.checkpoints.download import own_weights
    from sparse4d_ros.checkpoints.model_files import DEFAULT_MODEL

    echo(own_weights(model or DEFAULT_MODEL))
