# Sweep the fleet, and fail on a regression. The first sweep becomes the baseline; delete that file to
# accept a new one.
#
#   deploy play playbooks/nightly.yml -e models=a.tflite,b.tflite
- name: Nightly sweep
  hosts: all
  gather_facts: false
  vars:
    baseline: "{{ playbook_dir }}/baseline.json"
    threshold: 10%
  tasks:
    - name: Measure every model on the NPU and the CPU
      bench:
        models: "{{ models | split(',') }}"
        backend: [auto, cpu]
        runs: "{{ runs | default(omit) }}"
      register: sweep

    - name: Gate on this computer
      when: sweep is not skipped
      run_once: true
      delegate_to: localhost
      become: false
      block:
        - name: Keep the first sweep as the baseline
          copy:
            src: "{{ sweep.folder }}/result.json"
            dest: "{{ baseline }}"
            force: false

        - name: Compare with the baseline
          command:
            argv:
              - "{{ ansible_playbook_python }}"
              - -m
              - npufleet
              - compare
              - --threshold={{ threshold }}
              - "{{ baseline }}"
              - "{{ sweep.folder }}"
          changed_when: false
