- hosts: all
  gather_facts: false
  vars: {large: 9999999999999999999999999999999999999}
  tasks:
    - copy:
        dest: out/seen.txt
        mode: "0644"
        content: "{{ large | random(seed='a') }} {{ large | random(start=5, step=1000, seed=1) }} {{ large | random < large }}"
