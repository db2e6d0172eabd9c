# One object of the map.

int64 id                        # 0 if there is no object.
string label                    # Empty if unknown.
float64 score                   # From 0 to 1.
geometry_msgs/PoseStamped pose  # Stamped when it was last seen. The orientation is the identity.
geometry_msgs/Vector3 size      # Metres along the axes of that frame.
float64 uncertainty             # Of the position, in metres.
