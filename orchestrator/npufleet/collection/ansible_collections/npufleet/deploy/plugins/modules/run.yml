DOCUMENTATION:
  module: run
  short_description: Run a model on photos; get results, timings and pictures
  description:
  - Run MODEL, a file or a release's name, on photos, folders, globs, .npy tensors or videos.
  - What a board lacks is copied to it; no release changes. Pictures and videos land in the run's folder.
  options:
    model:
      description: A model's file, or where the command takes one, the name of a release.
      type: raw
      required: true
    inputs:
      description: Photos, tensors, folders or globs.
      type: list
      elements: raw
      aliases:
      - input
    runs:
      description: Timed inferences per input.
      type: raw
    raw:
      description: Also save the dequantized output tensors, as .npz.
      type: bool
    carry_state:
      description: 'Take the inputs as one sequence: each starts from the state that the last left.'
      type: bool
    every:
      description: Of a video or a camera, take one frame in N.
      type: raw
    frames:
      description: Of a video or a camera, take at most N frames.
      type: raw
    camera:
      description: A camera on the board, such as /dev/video0.
      type: raw
    backend:
      description: auto (the default), npu, gpu, cpu or a backend's name.
      type: raw
    threads:
      description: CPU threads (all cores).
      type: raw
    hooks:
      description: A Python file with your own prepare, decode or draw.
      type: raw
    source:
      description: The original of a compiled or converted model.
      type: raw
    labels:
      description: 'Class names: text, JSON or a dataset''s YAML.'
      type: raw
    conf:
      description: The lowest score to report.
      type: raw
    iou:
      description: The overlap above which boxes merge.
      type: raw
    force:
      description: Go on although a check finds an error.
      type: bool
    timeout:
      description: The deadline for loading, and for each inference (10m).
      type: raw
    compiler_args:
      description: Further flags for the NPU's compiler, as "--opt-accuracy".
      type: raw
    task:
      description: What the model does, if it is not recognised.
      type: raw
      choices:
      - detect
      - segment
      - pose
      - obb
      - classify
      - semantic
      - raw
    family:
      description: How its outputs are decoded, if that is not recognised.
      type: raw
      choices:
      - yolo
      - yolo-end2end
      - yolo-obb
      - yolov2
      - yolov3
      - yolov4
      - yolov5
      - yolov7
      - yolox
      - nanodet
      - fastestdet
      - ssd
      - ultraface
      - blazeface
      - movenet
      - landmarks
      - classifier
      - embedding
      - semantic
      - heatmap
      - image
    mean:
      description: 'Subtracted from pixels of 0..255: one number, or R,G,B.'
      type: raw
    std:
      description: 'Divides the pixels after C(mean): one number, or R,G,B.'
      type: raw
    resize:
      description: How a photo is fitted to the model's input.
      type: raw
      choices:
      - letterbox
      - stretch
      - crop
    size:
      description: 'The input size of a dynamic model: 640, or WIDTHxHEIGHT.'
      type: raw
    bgr:
      description: The model takes blue, green, red.
      type: bool
    signature:
      description: The signature to run, of a TFLite file with several.
      type: raw
  notes:
  - It calls the C(deploy) command on the controller. The variable C(deploy_executable) names another one.
  - Files are on the controller. They are found as for M(ansible.builtin.copy), and in the working folder.
  - 'Check mode: It is skipped.'
EXAMPLES: "- npufleet.deploy.run:\n    model: detector\n    inputs: photos/\n"
RETURN:
  status:
    description: ok, failed, unreachable or skipped. The result's other fields stand beside it.
    type: str
    returned: always
  findings:
    description: Notes, warnings and errors, each with a code, a message and a hint.
    type: list
    returned: always
  folder:
    description: The run's folder on the controller, if the task left one.
    type: str
    returned: always
