shared: {list: [a, {b: ~}], empty: []}
words: ['yes', '1.0', '', 'a: b', "it's", 'é', "tab\there", "two\nlines\n", 1.0e+20, 2020-02-03]
long: word word word word word word word word word word word word word word word word word word word word word word word word word word word word word word end
marked: !unsafe '{{ x }}'
when: 2001-12-14 21:59:43.10 -5
numbered: {10: a, 9: b}
