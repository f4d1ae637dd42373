# Every track at one instant. The stamp is that of the newest image used.

# The status is OK, or the bitwise or of the flags that apply.
uint8 OK=0
uint8 WARMING_UP=1  # the first frame after a start or reset: more misses, weak velocities
uint8 DEGRADED=2    # a camera is missing or at fault: its sector is blind, not empty
uint8 LATE=4        # the result took longer than max_latency
uint8 UNRELIABLE=8  # the pictures contradict the ego pose or the calibration: see /diagnostics

std_msgs/Header header
uint8 status
string[] cameras_used
string[] cameras_missing
Track[] tracks
