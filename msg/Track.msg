# One object followed over time, in the frame and at the stamp of its TrackArray. SI units.

uint8 TENTATIVE=0  # seen too briefly to be trusted
uint8 CONFIRMED=1
uint8 COASTING=2   # not seen in this frame: the box is a prediction

uint64 id          # never reused while the node runs; the same as in ~/detections
uint8 state
string class_name
float32 score      # 0 to 1

geometry_msgs/Pose pose         # the centre of the box, with x along its heading
geometry_msgs/Vector3 size      # length, width, height
geometry_msgs/Vector3 velocity  # over ground, in the axes of the array's frame

float64[9] position_covariance  # row-major, in the axes of the array's frame
float64[9] velocity_covariance
float64 yaw_variance
float32 heading_confidence      # probability that the heading is not back to front

float32 age              # seconds since the track began
float32 time_since_seen  # seconds since a detection last matched it
