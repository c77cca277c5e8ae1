int32 height
int32 width
Point2D[] data
