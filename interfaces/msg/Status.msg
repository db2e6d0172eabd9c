# How a request ended.

uint8 SUCCEEDED=0
uint8 NOT_FOUND=1        # The search timed out.
uint8 HEAD_HELD=2        # The head would have to turn, and is held.
uint8 OUT_OF_REACH=3     # The camera cannot be turned to the object.
uint8 CANCELLED=4        # By a client, a pause or a later request.
uint8 TARGET_LOST=5      # The object was removed or occluded.
uint8 NO_TARGET=6        # No object was given, and none was just brought into view.
uint8 UNKNOWN_LABEL=7    # The label is not taught.
uint8 NO_FRAMES=8        # No images are arriving, or the pipeline is paused.
uint8 INVALID_REQUEST=9
uint8 FAILED=10

uint8 code 10            # FAILED, so that an empty result is not a success.
string message           # Human-readable; do not parse it.
