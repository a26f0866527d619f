DOCUMENTATION:
  module: verify
  short_description: Did the NPU run it, is the answer right, is it faster?
  description:
  - Did the NPU run MODEL, is its answer right, and is it faster than the CPU?
  - Exits 1 where the NPU was wanted and not used, or on a wrong answer. With no INPUT it uses a photo of a coffee
    cup (Rachel Michetti, CC0).
  options:
    model:
      description: A model's file, or where the command takes one, the name of a release.
      type: raw
    inputs:
      description: Photos, tensors, folders or globs.
      type: list
      elements: raw
      aliases:
      - input
    command:
      description: Verify your own program instead. It is stopped at C(timeout) (1m).
      type: raw
    require:
      description: The least NPU verdict that passes.
      type: raw
      choices:
      - delegated
      - proven
    min_delegated:
      description: 'The least share of ops on the accelerator: 0.9 or 90%.'
      type: raw
    max_latency:
      description: The slowest median inference, as 30ms.
      type: raw
    min_speedup:
      description: The least speed-up over the board's CPU.
      type: raw
    lock_timeout:
      description: How long to wait while someone else measures on a board (10m).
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
EXAMPLES: "- npufleet.deploy.verify:\n    model: detector.tflite\n    inputs: photo.jpg\n    max_latency: 30ms\n"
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
