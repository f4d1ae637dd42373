# One entry for each track of the TrackArray with the same stamp, in the same order.

std_msgs/Header header
float64[6] times  # seconds after the stamp
string[] class_names
Forecast[] forecasts
