- hosts: all
  gather_facts: false
  tasks:
    - copy: dest=out/octal content='\0 \1 \12 \101 \8'
    - copy: dest=out/known content='a\tb\nc\\d\x41\u00e9\U0001F600\a\b\f\v\r'
    - copy: dest=out/unknown content='\d+\.\s\w \xZZ \u12 \g<1> \N'
    - copy: dest=out/mixed content='\x4 then\tthis'
    - copy: dest=out/quotes content="say \"hi\" and \'bye\'"
    - copy: dest=out/equals content=a\=b=c
    - copy: dest=out/ending content="a\x5c"
    - copy: {dest: out/groups, content: "one two\n"}
    - replace: path=out/groups regexp='(\w+) (\w+)' replace='\2 \1 \\1'
    - shell: echo 'a\=b' 'c\td' > out/escaped-equals
    - shell: |
        cat > out/indented <<END
         one
          two
           three  spaced
        END
        echo a \
          b \
         c > out/continued
    - shell: |
        echo first > out/swallowed creates=/nonexistent
        echo second
    - command: touch out/warned warn=no
      ignore_errors: true
    - set_stats:
        data: 'a=1 stray'
      ignore_errors: true
