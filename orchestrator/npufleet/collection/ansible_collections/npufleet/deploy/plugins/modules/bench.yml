DOCUMENTATION:
  module: bench
  short_description: Sweep models x boards x backends x threads
  description:
  - Measure every model x board x backend x thread count, and write a report.
  - All boards work at once, each on one cell at a time. MODEL is a file or a release's name.
  options:
    models:
      description: Models' files, or names of releases.
      type: list
      elements: raw
      aliases:
      - model
    inputs:
      description: A photo or tensor, in place of noise.
      type: list
      elements: raw
      aliases:
      - input
    backend:
      description: Such as npu,cpu (auto).
      type: list
      elements: raw
    threads:
      description: CPU thread counts, such as 1,4 (all cores).
      type: list
      elements: raw
    runs:
      description: Time exactly N inferences per cell.
      type: raw
    min_runs:
      description: Time at least N inferences (30).
      type: raw
    min_time:
      description: Time each cell at least this long (2s).
      type: raw
    profile:
      description: Add per-op times, from a separate pass.
      type: bool
    cooldown:
      description: Rest before each cell.
      type: raw
    cool_to:
      description: Rest until the board is this cool.
      type: raw
    cores:
      description: Pin the runtime to these cores, such as 4-7.
      type: list
      elements: raw
    governor:
      description: Use this CPU governor, such as performance, then restore.
      type: raw
    lock_timeout:
      description: How long to wait while someone else measures on a board (10m).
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
EXAMPLES: "- npufleet.deploy.bench:\n    models:\n    - detector.tflite\n    backend:\n    - npu\n    - cpu\n"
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
