"""The `sparse4d` command in this process, and what it writes."""

from rosbags.highlevel import AnyReader
from typer.testing import CliRunner

from sparse4d_ros.cli.main import app


def sparse4d(*arguments, status=0):
    """All that it prints."""
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def read_bag(path):
    """By another library than wrote it, from the definitions in the file."""
    messages = {}
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            messages.setdefault(connection.topic, []).append(message)
    return messages
