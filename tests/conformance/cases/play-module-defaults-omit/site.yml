- hosts: all
  gather_facts: false
  module_defaults:
    copy: {mode: "0600"}
    file: {mode: "{{ omit }}", state: directory}
  tasks:
    - copy: {dest: "{{ out }}/omitted", content: text, mode: "{{ omit }}"}
    - copy: {dest: "{{ out }}/{{ item.name }}", content: text, mode: "{{ item.mode | default(omit) }}"}
      loop: [{name: item-with-mode, mode: "0640"}, {name: item-without}]
    - copy: dest={{ out }}/words content=text mode={{ omit }}
    - copy: {dest: "{{ out }}/in-args", content: text}
      args: {mode: "{{ omit }}"}
    - copy: {dest: "{{ out }}/over-args", content: text, mode: "{{ omit }}"}
      args: {mode: "0640"}
    - copy: {dest: "{{ out }}/emptied", content: text}
      module_defaults:
        copy: {}
    - file: {path: "{{ out }}/omitted-default"}
