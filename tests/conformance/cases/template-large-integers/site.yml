- hosts: all
  gather_facts: false
  vars:
    shmmax: 18446744073692774399
    huge: -123456789012345678901234567890123456789012345
    mask: 0xffffffffffffffff
  tasks:
    - set_fact: {copied: "{{ shmmax }}", listed: "[{{ huge }}]"}
    - copy:
        dest: out/r.txt
        mode: "0644"
        content: |
          print {{ shmmax }} {{ huge }} {{ mask }} {{ from_ini }} {{ listed }} {{ 'n=' ~ copied }}
          json {{ {'a': shmmax, 'b': [huge, from_ini, copied]} | to_json }}
          yaml {{ {'a': shmmax, 'b': shmmax | string} | to_yaml | trim }}
          read {{ '[18446744073709551615, 123456789012345678901234567890, 1e30]' | from_json }}
          kind {{ shmmax | type_debug }} {{ shmmax is number }} {{ shmmax is integer }} {{ shmmax is string }}
          order {{ shmmax > 1 }} {{ huge < 1 }} {{ shmmax < mask }} {{ [mask, 1, huge, shmmax] | sort }}
          same {{ shmmax == copied }} {{ shmmax == mask }} {{ shmmax == shmmax | string }}
          convert {{ shmmax | int }} {{ shmmax | string | int }} {{ shmmax | float }}
