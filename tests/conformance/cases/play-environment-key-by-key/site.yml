- hosts: all
  gather_facts: false
  environment:
    - {PATH: "/opt/x:{{ ansible_env.PATH }}", ONE: "1"}
    - "not a dictionary"
  tasks:
    - {shell: 'echo $ONE; case $PATH in /opt/x*) echo led;; esac', register: before}
    - {command: "true", environment: {TWO: "{{ not_set }}"}, ignore_errors: true}
    - setup: {gather_subset: ["!all", "!min", env]}
      environment: {THREE: "{{ ansible_env.HOME }}", FOUR: "4"}
    - {shell: 'case $PATH in /opt/x*) echo led;; esac', register: after}
    - {command: "true", environment: {FIVE: "{{ ansible_env.NOT_SET }}"}, ignore_errors: true}
    - copy: {dest: "out/r.txt", mode: "0644", content: "{{ before.stdout }} {{ ansible_env.FOUR }} {{ ansible_env.THREE is defined }} {{ after.stdout }}"}
