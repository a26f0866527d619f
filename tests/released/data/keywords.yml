# Every playbook keyword of the release, in each place that takes it. The release accepts this file.
- name: Keywords
  hosts: all
  gather_facts: false
  serial: [1, 50%]
  max_fail_percentage: 10
  force_handlers: true
  strategy: linear
  vars_files: [vars.yml]
  <<: &inherited
    vars: {answer: 42}
    tags: [some]
    environment: {NAME: value}
    become: true
    become_user: root
    become_method: sudo
    remote_user: root
    connection: local
    ignore_errors: true
    ignore_unreachable: true
    any_errors_fatal: true
    check_mode: true
    no_log: true
    run_once: true
    throttle: 1
  pre_tasks:
    - name: A block
      <<: [*inherited, &nested {when: answer == 42, notify: restart, delegate_to: localhost}]
      block: [{command: echo a}]
      rescue: [{command: echo b}]
      always: [{command: echo c}]
  tasks:
    - name: A task
      <<: [*inherited, *nested]
      command: echo {{ word }} {{ number }}
      args: {chdir: .}
      register: earlier
      loop: [a, b]
      loop_control: {loop_var: word, index_var: number, label: "{{ word }}", pause: 1}
      until: earlier.rc == 0
      retries: 2
      delay: 1
      failed_when: earlier.rc != 0
      changed_when: false
      timeout: 5
    - command: echo {{ item }}
      with_items: [a, b]
  post_tasks:
    - name: An import
      <<: [*inherited, *nested]
      import_tasks: imported.yml
  handlers:
    - name: A handler
      listen: restart
      command: echo d
- import_playbook: other.yml
