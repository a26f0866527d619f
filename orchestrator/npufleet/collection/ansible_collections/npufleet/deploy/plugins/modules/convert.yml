DOCUMENTATION:
  module: convert
  short_description: Make a file that the NPU takes, and check its answers
  description:
  - Make a file of MODEL that an NPU takes, and show that it still gives MODEL's answers.
  - 'A float model is quantized to int8 with the photos of C(calibrate); an integer one is repaired. It needs no
    board: C(target), which may repeat, names a SoC, and C(board) asks boards what they are. MODEL is never changed.
    Exits 1 if the answers differ, or if a target still cannot run the result.'
  options:
    model:
      description: A model's file, or where the command takes one, the name of a release.
      type: raw
      required: true
    output:
      description: The new .tflite or .onnx file.
      type: raw
      required: true
    calibrate:
      description: Photos or tensors like those that it will see.
      type: list
      elements: raw
    target:
      description: A SoC, as imx93 or genio700 (any NPU).
      type: list
      elements: raw
    cut_at:
      description: End the model at these tensors.
      type: list
      elements: raw
    per_tensor:
      description: Give each layer's weights one scale, not one for each channel.
      type: bool
    timeout:
      description: The deadline for each converter (20m).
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
  - 'Check mode: It reports what would change.'
EXAMPLES: "- npufleet.deploy.convert:\n    model: detector.onnx\n    calibrate: photos/\n    output: detector.tflite\n"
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
