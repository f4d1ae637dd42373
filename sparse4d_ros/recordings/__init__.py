"""Readers of nuScenes dataroots and bags, and writers of results."""
