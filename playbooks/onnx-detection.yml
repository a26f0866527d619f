# Deploy a quantized ONNX detector, and run it on a photo. The defaults are the ONNX model zoo's
# SSD-MobileNetV1 and a COCO photo, which you download first.
#
#   deploy play playbooks/onnx-detection.yml -e model=my.onnx -e photo=my.jpg
- name: Deploy an ONNX detector
  hosts: all
  gather_facts: false
  vars:
    model: ssd_mobilenet_v1_12-int8.onnx
    photo: 000000000064.jpg
    release: detector
  tasks:
    - name: Make it the current release
      push:
        model: "{{ model }}"
        name: "{{ release }}"

    - name: Run it on the photo
      run:
        model: "{{ release }}"
        inputs: "{{ photo }}"
      register: inference

    - name: Say what it found
      debug:
        msg: >-
          {{ inference.inputs[0].detections | map(attribute='label') | join(', ') or 'nothing' }}
          in {{ inference.timing.p50_ms | round(1) }} ms on {{ inference.backend.name }};
          see {{ inference.folder }}/{{ inference.inputs[0].picture }}
      when: inference is not skipped
