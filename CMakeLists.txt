cmake_minimum_required(VERSION 3.16)
project(sparse4d_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/Forecast.msg
  msg/ForecastArray.msg
  msg/Track.msg
  msg/TrackArray.msg
  DEPENDENCIES geometry_msgs std_msgs
)
# CMake refuses to export NumPy's include folder when that lies in a venv inside this checkout.
set_property(TARGET ${PROJECT_NAME}__rosidl_generator_py PROPERTY INTERFACE_INCLUDE_DIRECTORIES "")

# The messages have already claimed this Python package, so ament_python_install_package cannot.
# Our files join theirs, and our __init__.py replaces their empty one.
install(
  DIRECTORY ${PROJECT_NAME}/ config models msg
  DESTINATION "${PYTHON_INSTALL_DIR}/${PROJECT_NAME}"
  PATTERN "__pycache__" EXCLUDE
  PATTERN "*.pyc" EXCLUDE
)
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME})

# These follow the active Python and not the one that built them, because torch is in a venv.
foreach(program node player)
  set(script "${CMAKE_CURRENT_BINARY_DIR}/generated/${program}")
  file(WRITE "${script}"
    "#!/usr/bin/env python3\nfrom sparse4d_ros.ros.programs import ${program}\n\n${program}()\n")
  file(COPY "${script}" DESTINATION "${CMAKE_CURRENT_BINARY_DIR}/programs" FILE_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  install(PROGRAMS "${CMAKE_CURRENT_BINARY_DIR}/programs/${program}" DESTINATION lib/${PROJECT_NAME})
endforeach()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
