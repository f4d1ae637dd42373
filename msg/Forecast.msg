# What a planner needs of a track besides its Track message. SI units, in the array's frame.

uint64 id                           # the Track's
geometry_msgs/Vector3 acceleration  # over ground
float64 yaw_rate
bool stationary
float32[] class_probabilities       # of the array's class_names; all zero if the class is unknown
string[] sensors                    # those that found it in their latest look

# The centre and the heading at each of the array's times. The frame stays where it is at the stamp.
float64[6] x
float64[6] y
float64[6] yaw
float64[24] covariances             # of x and y: a row-major 2x2 matrix for each time
