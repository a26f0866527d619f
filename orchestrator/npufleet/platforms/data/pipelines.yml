# How a pipeline is put together on each platform.

# SoC -> the element that scales in hardware. Where it is absent, videoscale does that on the CPU.
scalers:
  imx8mp: imxvideoconvert_g2d
  imx93: imxvideoconvert_pxp
  imx95: imxvideoconvert_g2d
  imx952: imxvideoconvert_g2d

# tensor_filter's settings, by "format/backend", else by "format/*". In `custom`, {library} and {threads}
# are the plan's. A `shaped` framework must be told each tensor's type and dimensions.
filters:
  tflite/*:
    framework: tensorflow-lite
    custom: "Delegate:External,ExtDelegateLib:{library}"
  # NXP's NNStreamer copies frames to and from the Ethos-U only if the delegate is named without a folder.
  tflite/ethosu:
    framework: tensorflow-lite
    custom: "Delegate:External,ExtDelegateLib:{library}"
    bare_library: libethosu_delegate.so
  tflite/cpu:
    framework: tensorflow-lite
    custom: "Delegate:XNNPACK,NumThreads:{threads}"
  tflite/neutron:
    framework: tensorflow-lite
    custom: "UseDefaultDelegates:true,Delegate:External,ExtDelegateLib:{library}"
    env: {NEUTRON_ENABLE_ZERO_COPY: "0"}
    # There any value turns it on.
    no_env_on_bsp: "6.6.*"
  tflite/neuron-stable:
    framework: tensorflow-lite
    custom: "Delegate:Stable,StaDelegateSettingFile:/usr/share/label_image/stable_delegate_settings.json"
  dla/*:
    framework: neuronsdk
    shaped: true
    npu_only: true
  onnx/cpu:
    framework: onnxruntime

# Best first; one is used where the board has its first tracer. The two sets are never mixed, as both
# send probes of the same name down the pipeline.
tracers:
  gstshark:
    names: [proctime, interlatency, framerate, gpuusage]
    env: {GST_SHARK_CTF_DISABLE: "1"}
  latency:
    names: ["latency(flags=pipeline+element)"]

# What provides an element -> its elements, as globs.
plugins:
  NNStreamer: ["tensor_*"]
  NXP's imx-gst1.0-plugin: ["imxvideoconvert_*", "imxcompositor_*"]
  gstreamer1.0-plugins-base:
    [videotestsrc, videoconvert, videoscale, videorate, decodebin, uridecodebin, textoverlay, compositor, appsink]
  gstreamer1.0-plugins-good:
    [v4l2src, jpegdec, jpegenc, qtdemux, matroskademux, videobox, videocrop, imagefreeze, autovideosink, rtspsrc]
  gstreamer1.0-plugins-bad: [waylandsink, h264parse, h265parse, fpsdisplaysink, kmssink]
  gstreamer1.0-libav: ["avdec_*"]
