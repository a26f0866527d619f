# Deploy a quantized TFLite model, but only where the NPU runs it and its answer is right. The default is
# what `yolo export model=yolo11s-seg.pt format=tflite int8=True` writes.
#
#   deploy play playbooks/tflite-segmentation.yml -e model=my.tflite -e photo=my.jpg
- name: Deploy a TFLite model to the NPU
  hosts: all
  gather_facts: false
  vars:
    model: yolo11s-seg_saved_model/yolo11s-seg_full_integer_quant.tflite
    photo: 000000000064.jpg
    release: segmenter
  tasks:
    - name: Verify it on the NPU
      verify:
        model: "{{ model }}"
        inputs: "{{ photo }}"
        backend: npu

    - name: Make it the current release
      push:
        model: "{{ model }}"
        name: "{{ release }}"
        backend: npu

    - name: Draw what it finds in the photo
      run:
        model: "{{ release }}"
        inputs: "{{ photo }}"
