DOCUMENTATION:
  module: push
  short_description: Make a model the current release of its name
  description:
  - Make MODEL each board's current release of its name. An unchanged file is not sent again.
  - 'With C(rollout), C(serial), C(verify), a gate or an application command it is a rollout: a failure on any board
    stops it, and every board that it switched gets back what it had.'
  options:
    model:
      description: A model's file, or where the command takes one, the name of a release.
      type: raw
      required: true
    name:
      description: The release's name (the file's stem).
      type: raw
    note:
      description: A remark that `status` shows with the release.
      type: raw
    rollout:
      description: Apply the inventory's gates and application commands.
      type: bool
    serial:
      description: Roll out in batches, such as 1,25%.
      type: list
      elements: raw
    verify:
      description: Verify on each board before the switch.
      type: list
      elements: raw
    stop:
      description: Stops your application, which frees the NPU.
      type: raw
    start:
      description: Starts it again, on every outcome.
      type: raw
    health:
      description: Must succeed after the switch.
      type: raw
    health_timeout:
      description: How long to repeat it (30s).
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
    boards:
      description: A rollout's boards, where Ansible cannot tell which hosts come to the task, as in a handler.
      type: list
      elements: str
  notes:
  - It calls the C(deploy) command on the controller. The variable C(deploy_executable) names another one.
  - Files are on the controller. They are found as for M(ansible.builtin.copy), and in the working folder.
  - 'Check mode: It reports what would change.'
EXAMPLES: "- npufleet.deploy.push:\n    model: detector.tflite\n    name: detector\n    serial:\n    - 1\n    -\
  \ 25%\n    verify: photo.jpg\n"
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
