- hosts: a
  gather_facts: false
  tasks:
    - name: a message for each item, of which one fails
      debug:
        msg: "{{ item }}"
      loop: [one, two]
      failed_when: item == 'two'
      ignore_errors: true
    - name: a diff of what does not count as a change
      copy:
        content: "one\n"
        dest: "{{ playbook_dir }}/out/file"
      changed_when: false
      diff: true
    - name: attempt on {{ item }}
      ping:
      delegate_to: localhost
      loop: [one]
      register: answer
      until: answer.attempts == 2
      delay: 0
    - name: an error ends the run
      include_tasks: tasks/broken.yml
