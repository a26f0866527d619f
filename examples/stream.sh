#!/bin/sh
# Frames through a release with NNStreamer, for a TFLite model that takes RGB pixels as int8.
# On the board:  . ~/.deploy/current/detector/env.sh; sh stream.sh v4l2src device=/dev/video3
set -eu
: "${NPUFLEET_DELEGATE:?this release has no TFLite delegate, or its env.sh was not read}"
[ "$NPUFLEET_DELEGATE_OPTIONS" = "{}" ] || { echo "add the delegate's options as ExtDelegateKeyVal" >&2; exit 1; }

# The delegate goes by its bare name: only then does NXP's filter copy frames in for the Ethos-U.
exec gst-launch-1.0 "$@" ! videoscale ! videoconvert \
    ! "video/x-raw,format=RGB,width=$NPUFLEET_WIDTH,height=$NPUFLEET_HEIGHT" ! tensor_converter \
    ! tensor_transform mode=arithmetic option=typecast:int16,add:-128 ! tensor_transform mode=typecast option=int8 \
    ! tensor_filter framework=tensorflow-lite "model=$NPUFLEET_MODEL" \
        "custom=Delegate:External,ExtDelegateLib:${NPUFLEET_DELEGATE##*/}" \
    ! fakesink
