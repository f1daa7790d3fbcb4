- hosts: all
  gather_facts: false
  tasks:
    - {debconf: {name: tzdata}, tags: never}
    - block: [ping: ]
      rescue: [debconf: {name: tzdata}]
    - copy: {dest: "out/r.txt", mode: "0644", content: "x"}
