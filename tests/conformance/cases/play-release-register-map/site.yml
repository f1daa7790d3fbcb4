- hosts: a
  gather_facts: false
  tasks:
    - command: echo 21
      register:
        doubled: number * 2
        number: _task.result.stdout | int
      changed_when: doubled == 0
      failed_when: _task.result.rc != 0
    - debug: {msg: "{{ item + (_task.result.msg | default(0)) }}"}
      loop: [1, 2, 3, 4]
      loop_control: {break_when: _task.loop_result.results | length == 3}
      register:
        sums: _task.loop_result.results | map(attribute='msg')
        last: _task.result.msg
        last_item: item
        count: _task.polymorphic_result.results | length
    - debug: {msg: a}
      when: false
      register: {was_skipped: _task.result is skipped}
    - debug: {msg: a}
      register: {good: _task.result.msg, bad: _task.result.nope, no_loop: _task.loop_result is defined}
      ignore_errors: true
    - copy:
        dest: "{{ out }}/values.json"
        content: "{{ [doubled, number, sums, last, last_item, count, was_skipped, good, bad is defined, no_loop] | to_json }}"
