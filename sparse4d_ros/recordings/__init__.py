"""Reading and writing bags and nuScenes dataroots."""
