- hosts: all
  gather_facts: false
  tasks:
    - set_fact:
        grouped: "{{ [{'on': true}, {'on': false}] | groupby('on') }}"
        zipped: {pairs: "{{ [1] | zip([2]) | list }}"}
    - copy:
        dest: out/seen.txt
        mode: "0644"
        content: "as {{ grouped }} {{ zipped.pairs == [[1, 2]] }} {{ query('vars', name='an option') }}"
