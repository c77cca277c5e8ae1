int32 id
geometry_msgs/Point point
float64 score
