# This machine as a board, without SSH. It works as it is:
#
#     deploy facts -i inventory/local.example.yml
all:
  hosts:
    local:
      ansible_connection: local
      # The Python that runs `deploy`, which has the TFLite and ONNX runtimes.
      ansible_python_interpreter: "{{ ansible_playbook_python }}"
