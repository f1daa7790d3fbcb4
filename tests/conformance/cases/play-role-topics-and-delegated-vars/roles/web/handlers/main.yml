- copy: {dest: "{{ out }}/by-role-topic", content: ""}
  listen: restart
