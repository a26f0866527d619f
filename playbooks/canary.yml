# Roll a model out to one board, and then to a quarter of the fleet at a time. Each board verifies it before
# the switch. If one fails, every board gets back what it had, and no service is restarted. To restart and
# check the application board by board instead, add `stop`, `start` and `health` to the task.
#
#   deploy play playbooks/canary.yml -e model=v2.tflite -e photo=belt.jpg -e service=my-app
- name: Canary rollout
  hosts: all
  gather_facts: false
  vars:
    release: detector
    max_latency: 30ms
  tasks:
    - name: Roll out behind gates
      push:
        model: "{{ model }}"
        name: "{{ release }}"
        serial: [1, 25%]
        verify: "{{ photo }}"
        max_latency: "{{ max_latency }}"
      notify: Restart the application

  handlers:
    - name: Restart the application
      service:
        name: "{{ service }}"
        state: restarted
      become: true
      when: service is defined
