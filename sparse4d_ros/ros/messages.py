"""The shared message filling, with rclpy's classes."""

from functools import cache

from rosidl_runtime_py.utilities import get_message

from sparse4d_ros.messages.maker import MessageMaker

make = MessageMaker(cache(get_message))
