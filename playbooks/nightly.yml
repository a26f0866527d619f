# Sweep the fleet, score the models, chart the trend, and fail on a regression. The first results become the
# baselines; delete those files to accept new ones. Without `dataset`, accuracy is left out.
#
#   deploy play playbooks/nightly.yml -e models=a.tflite,b.tflite -e dataset=val.json --tag build=412
- name: Nightly sweep
  hosts: all
  gather_facts: false
  vars:
    baseline: "{{ playbook_dir }}/baseline.json"
    threshold: 10%
    max_drop: 0.01
    # The folder that holds every night's run.
    history: "{{ sweep.folder | dirname | dirname }}"
  tasks:
    - name: Measure every model on the NPU and the CPU
      bench:
        models: "{{ models | split(',') }}"
        backend: [auto, cpu]
        runs: "{{ runs | default(omit) }}"
      register: sweep

    - name: Score every model
      when: dataset is defined
      eval:
        model: "{{ item }}"
        dataset: "{{ dataset }}"
        cpu: false
      loop: "{{ models | split(',') }}"
      register: scores

    - name: Gate on this computer
      when: sweep is not skipped
      run_once: true
      delegate_to: localhost
      become: false
      block:
        - name: Chart every night so far
          command:
            argv:
              - "{{ ansible_playbook_python }}"
              - -m
              - npufleet
              - report
              - --trend
              - --out={{ sweep.folder | dirname }}/trend.html
              - "{{ history }}"
          changed_when: false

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

      # A slowdown must not hide a loss of accuracy.
      always:
        - name: Keep the first scores as the baselines
          when: dataset is defined
          copy:
            src: "{{ item.folder }}/result.json"
            dest: "{{ baseline }}.{{ item.item | basename }}.json"
            force: false
          loop: "{{ scores.results | default([]) }}"
          loop_control:
            label: "{{ item.item }}"

        - name: Compare the accuracy with the baselines
          when: dataset is defined
          command:
            argv:
              - "{{ ansible_playbook_python }}"
              - -m
              - npufleet
              - compare
              - --max-drop={{ max_drop }}
              - "{{ baseline }}.{{ item.item | basename }}.json"
              - "{{ item.folder }}"
          loop: "{{ scores.results | default([]) }}"
          loop_control:
            label: "{{ item.item }}"
          changed_when: false
