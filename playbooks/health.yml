# Check that each board has room, that its NPU can be used, and that a release still runs. Changes nothing.
#
#   deploy play playbooks/health.yml -e release=detector
- name: Health check
  hosts: all
  vars:
    least_free_mb: 100
  tasks:
    - name: There is room for another model
      assert:
        that: ansible_facts.free_bytes >= least_free_mb | int * 1000000
        fail_msg: only {{ ansible_facts.free_bytes // 1000000 }} MB are free
        quiet: true

    - name: The NPU can be used
      vars:
        offers: "{{ ansible_facts.backends | selectattr('accelerator', 'eq', 'npu') }}"
      assert:
        that: offers | selectattr('available') | length > 0
        fail_msg: "{{ offers | map(attribute='reason') | join('; ') }}"
        quiet: true
      when: ansible_facts.npu is not none

    - name: The release runs where it should, and answers as the CPU does
      verify:
        model: "{{ release }}"
      when: release is defined
