- hosts: a
  gather_facts: false
  tasks:
    - name: texts that YAML writes in different ways
      debug:
        msg:
          - "tab\there \nand a trailing break\n\n"
          - "  indented\nsecond"
          - "yes"
          - ""
          - "it's: 日本"
          - "a long line of many words, a long line of many words, a long line of many words, a long line of many words"
          - {nested: [[1, 2], {deep: "one\n\ntwo"}], empty: {}, none: null, number: 1.5}
    - name: a name so long that the row of stars after it would have no room left on a line of eighty
      ping:
    - name: 日本語
      ping:
