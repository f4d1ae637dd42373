"""nuScenes' dataroots and result files."""
