DOCUMENTATION:
  module: eval
  short_description: Measure accuracy on the boards
  description:
  - Measure the accuracy of MODEL on each board, beside its latency and the CPU's score.
  - DATASET is a COCO JSON file, a YOLO dataset's folder or YAML file, or a folder with a folder per class. With
    C(source), the model that MODEL was converted from is scored too. C(conf) is 0.001 here.
  options:
    model:
      description: A model's file, or where the command takes one, the name of a release.
      type: raw
      required: true
    dataset:
      description: A COCO JSON file, a YOLO dataset, or a folder with a folder per class.
      type: raw
      required: true
    backend:
      description: Such as npu,gpu (auto).
      type: list
      elements: raw
    images:
      description: The photos' folder, if it is not found by itself.
      type: raw
    limit:
      description: Score N photos, evenly spread.
      type: raw
    cpu:
      description: Also score on the board's CPU (yes).
      type: bool
    min_map:
      description: The least box mAP50-95 that passes, as 0.35.
      type: raw
    min_top1:
      description: The least top-1 that passes.
      type: raw
    max_drop:
      description: The most that may be lost to the CPU's, as 0.02.
      type: raw
    lock_timeout:
      description: How long to wait while someone else measures on a board (10m).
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
EXAMPLES: "- npufleet.deploy.eval:\n    model: detector.tflite\n    dataset: instances.json\n    min_map: 0.35\n"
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
