"""Puts the shipped folders inside the installed package. All else is in pyproject.toml."""

from setuptools import find_packages, setup

SHIPPED = {f"sparse4d_ros.{folder}": folder for folder in ("config", "models", "msg")}

setup(
    packages=[*find_packages(include=["sparse4d_ros*"]), *SHIPPED],
    package_dir=SHIPPED,
    package_data={package: ["**/*"] for package in SHIPPED},
    include_package_data=False,
)
