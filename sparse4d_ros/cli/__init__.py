"""The `sparse4d` command."""
