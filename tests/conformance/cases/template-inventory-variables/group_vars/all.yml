num: 5
nothing: ~
alias: "{{ num }}"
broken: "{{ absent }}"
marked: !unsafe "{{ num }}"
as_json: "{{ [1] | to_json }}"
tree: {b: {x: 1, l: [1, 2]}, a: 1}
people: [{name: cy, team: ops, age: 30}, {name: al, team: Dev, age: 41}, {name: bo, team: ops, age: 25, home: {city: x}}]

good_types:
  - "{{ num }}"
  - "{{ alias }}"
  - "{{ num + 1 }}"
  - "{{ tree.a }}"
  - "{{ nothing }}"
  - "{{ none }}"
  - "{{ num > 1 }}"
  - "{{ 'True' }}"
  - "[{{ num }}, 'x', null]"
  - " {{ [1] }}"
  - "{{ [1] }}\n"
  - "{{ num }}\n"
  - "{{ 'a' }}\n\n"
  - "{{ as_json }}"
  - "{% if num %}{{ [1] | string }}{% endif %}"
  - "[{{ '2001:db8::1' }}]"
  - "{{ (1, 'a') }}"
  - "<{{ marked }}>"
  - "{% raw %}{{ num }}{% endraw %}"
  - "a{# note #}b"
  - "{{ 'x' if false }}{{ 'y' ~ ('z' if false) }}"
  - "{{ 1e16 }} {{ 0.1 + 0.2 }} {{ [true, none, 1.0, \"it's\"] }} {{ 'x' ~ none }}"
good_magic: >-
  {{ [inventory_hostname, inventory_hostname_short, group_names, groups, inventory_file | basename,
      inventory_dir == playbook_dir, hostvars.two.inventory_hostname, hostvars | select('ne', 'localhost'), 'two' in hostvars,
      groups.top | map('extract', hostvars, 'ip'), 'zone' in hostvars.two, hostvars.two.get('absent', 1),
      groups.top | map('extract', hostvars) | selectattr('zone', 'defined') | map(attribute='ip'), vars['num']] }}
good_undefined: >-
  {{ [absent.x[0] | d('d'), tree.x.y is defined, broken | default(1), nothing | d(1), nothing | d(1, true),
      nothing.x | d(2), [] | first | d(3), false and absent, true | ternary(1, absent), absent | d(other) | d(4),
      people | map(attribute='home.city', default='-'), hostvars.absent.ip | d(5), undef() | d(6)] }}
good_operators: >-
  {{ [7 / 2, -7 // 2, -7 % 3, 7 % -3, 7.5 // 2, 2 ** -1, 2 ** 62, true + 1, 'ab' * 2, [0] * 2 + [1], 1 < 2 < 2,
      [1, 2] < [1, 3], 3 not in [1], 'b' in tree, 'héllo'[1:-1], [1, 2, 3][::-1], [1, 2, 3][-9:2], 'abc'[-1],
      '%s:%03d %s' % ('a', 7, [true]), 0 or '' or 'x', 'a' and [], not 'no', 1 == 1.0, -num, 1 + '2' | int * 3,
      range(5, 0, -2) | list, dict([('a', 1)], **{'b': 2}), {1: 'a'}[1]] }}
good_backslashes:
  - '{{ "ab" | regex_replace("(a)(b)", "\2\1") }}'
  - '{{ ["a", "b"] | join("\n") }}'
  - '{% set s = "a\nb" %}{{ s | length }} c:\dir "q"'
  - '{{ "a.b" | regex_replace("\.", "\\") }}'
good_statements:
  - "{% set all = [] %}{% for p in people if p.age > 26 %}{{ all.append(p.name ~ loop.index) }}{% endfor %}{{ all }}"
  - "{% set d = {'a': 1} %}{% set _ = d.setdefault('l', []).append(1) %}{% set _ = d.l.extend([2]) %}{% set _ = d.update(z=0) %}{{ [d.pop('a'), d] }}"
  - "{% set n = namespace(sum=0) %}{% for k, v in {'a': 1, 'b': 2}.items() %}{% set n.sum = n.sum + v %}{{ k }}{{ loop.cycle(',', ';') }}{% endfor %}{{ n.sum }}"
  - "{% if num < 1 %}a{% elif num < 6 %}b{% else %}c{% endif %}{% for x in [] %}x{% else %}e{% endfor %}"
  - "{% macro pair(k, v='u') %}{{ k | upper }}={{ v }}{{ num }}{% endmacro %}{{ pair('a') }} {{ pair('b', v=2) }}"
  - "{% set t | upper %}x{% endset %}{% filter replace('X', 'y') %}{{ t }}{% endfilter %}{% with a = 1 %}{{ a }}{% endwith %}"
  - "{% for h in groups.app %}\n  {{- h }}{% if not loop.last %}, {% endif %}\n{% endfor %}\n"
good_methods: >-
  {{ [' a  b '.split(), ' a b c '.split(none, 1), 'a.b.c'.rsplit('.', 1), 'vv1v'.lstrip('v'), 'abc'.startswith(('x', 'a')),
      'héllo'.find('l'), '-'.join(['a', 'b']), 'k=v=w'.partition('='), '-7'.zfill(4), 'a'.ljust(3, '.'), '12'.isdigit(),
      '{}-{n:>4}-{:.2f}'.format('a', 1.5, n='b'), 'v1'.removeprefix('v'), 'aaa'.replace('a', 'b', 2),
      tree.keys() | list, tree.get('q'), [5, 6].index(6)] }}
good_text: >-
  {{ ['hE wO' | capitalize, 'a-b c' | title, ' a ' | trim, 'ab' | center(7), '%-3s|%5.1f' | format('a', 2.25),
      "it's" | quote, 'a:b' | split(':'), 'abc' | reverse, 'héé' | length, people | join(',', attribute='name'),
      tree | to_nice_yaml | indent(2), 'a b/c' | urlencode, ['yes', 'y', 'On', 1, 2, none] | map('bool')] }}
good_numbers: >-
  {{ [['12', '1.9', 'x', '', ' 4 ', '010', -2.9, true, none] | map('int'), '0xff' | int(base=16), '1e2' | float,
      2.5 | round, 2.675 | round(2), 2.1 | round(0, 'ceil'), 1250 | round(-2), -3 | abs, 2 | pow(3), 16 | root,
      8 | log(2), '1.5G' | human_to_bytes] }}
good_lists: >-
  {{ [['b', 'A', 'a'] | sort, people | sort(attribute='team,age', reverse=true) | map(attribute='name'),
      ['a', 'A', 'b'] | unique, [1, [2, [3, none]]] | flatten, [1, [2, [3]]] | flatten(1), [1, 2] | union([2, 3]) | sort,
      [1, 2] | intersect([2]), [1, 1, 2] | difference([2]), [1, 2] | zip('abc'), [1] | zip_longest([2, 3]),
      [1, 2] | product('ab') | map('join'), range(3) | batch(2, 0), people | sum(attribute='age'), ['b', 'A'] | max,
      people | groupby('team') | map('first'), people | rejectattr('age', '>=', 30) | length, ['', 'a', 0] | select,
      ['ab', 'ba'] | reject('match', 'a')] }}
good_maps: >-
  {{ [tree | combine({'b': {'l': [2, 3]}}), tree | combine({'b': {'l': [2, 3]}}, recursive=true, list_merge='append_rp'),
      [{'a': 1}, {'a': 2}] | combine, tree | dict2items | items2dict, tree | dictsort | map('first'),
      people | rekey_on_member('name') | list] }}
good_patterns: >-
  {{ ['ab' | regex_replace('(.*)', '<\1>'), 'ab' | regex_replace('(?P<x>a)', '\g<x>$1'), 'aaa' | regex_replace('a', 'b', count=2),
      'k=12' | regex_search('(?<==)\d+'), 'k=12' | regex_search('(\w)=(\d+)', '\2'), 'k' | regex_search('z'),
      'a1b2' | regex_findall('([a-z])(\d)'), 'a.b-c' | regex_escape, 'xA' is search('a', ignorecase=true)] }}
good_encodings: >-
  {{ [tree | to_json, 'é' | to_json, tree | to_nice_json(indent=1), tree | to_yaml, 'a' | to_yaml, {'a': '<'} | tojson ~ '',
      '[1.0, null]' | from_json, 'a: [on, 010]' | from_yaml, 'é' | b64encode, 'aGk=' | b64decode, 'a' | md5,
      'a' | hash('sha256'), 'a' | to_uuid] }}
good_paths: >-
  {{ ['/a/b/' | dirname, '/a' | dirname, '/a/b' | basename, 'a/.b.tar.gz' | splitext, ['a', '/b', 'c'] | path_join,
      'a/./b/../../../c' | normpath, 'https://u:p@[::1]:8443/p?q=1#f' | urlsplit, 'http://A.example/' | urlsplit('hostname')] }}
good_tests: >-
  {{ ['1.10' is version('1.9', '>'), 'v1.2.0' is version('v1.2', '=='), '1.2' is version('1.2.0', 'eq', strict=true),
      '1.0.0-rc.1' is version('1.0.0', 'lt', version_type='semver'), 'a' is iterable, {} is sequence, true is number,
      true is integer, 1 is sameas true, 9 is divisibleby 3, 2 is not odd, [1] is subset([1, 2]), [0, 1] is any,
      'no' is truthy(convert_bool=true), '/a' is abs, absent is none, '192.0.2.1' is ansible.utils.ipv4] }}
good_lookups: >-
  {{ [lookup('env', 'MUSTER_SAMPLE_UNSET'), lookup('env', 'MUSTER_SAMPLE_UNSET', default='d'), lookup('file', 'note.txt'),
      lookup('file', 'absent', errors='ignore'), lookup('ansible.builtin.pipe', 'echo hi'), query('lines', 'echo a; echo b'),
      lookup('vars', 'absent', default='d'), lookup('vars', 'tree'), lookup('items', ['a', 'b']), lookup('dict', {'a': 1}),
      query('fileglob', '*.txt') | map('basename'), query('inventory_hostnames', 'app:!two')] }}
addresses: [192.0.2.9, 192.0.2.9/24, 192.0.2.0/24, 192.0.2.255/24, 192.0.2.0/31, 192.0.2.9/32, 192.0.2.9/255.255.0.0, "2001:db8::/112", "2001:DB8::5/120", "::1", nope]
good_ipaddr: >-
  [{% for query in ['', 'address', 'host', 'host/prefix', 'net', 'cidr', 'subnet', 'network', 'netmask', 'hostmask',
  'broadcast', 'prefix', 'size', 'size_usable', 'version', 'bool', 'wrap', 'loopback', 1, -2, 999, '192.0.2.0/25'] %}{{
  [query] + addresses | map('ansible.utils.ipaddr', query) | list }},{% endfor %}]
good_ip_maths: >-
  {{ [addresses | ansible.utils.ipv6, addresses | ansible.utils.ipv4('address'), addresses | ansible.utils.ipwrap,
      '192.0.2.0/24' | ansible.utils.ipsubnet(26, -1), '192.0.2.0/24' | ansible.utils.ipsubnet(26),
      '192.0.2.77' | ansible.utils.ipsubnet(26), '192.0.2.0/24' | ansible.utils.nthhost(10),
      '192.0.2.1' | ansible.utils.ipmath(-5), '192.0.2.1/24' | ansible.utils.next_nth_usable(2),
      '192.0.2.0/24' | ansible.utils.ipaddr('range_usable'), '192.0.2.0/24' | ansible.utils.network_in_network('192.0.2.4')] }}

bad_sum: "{{ 'a' + 1 }}"
bad_division: "{{ 1 / 0 }}"
bad_filter: "{{ 1 | no_such_filter }}"
bad_argument: "{{ [1] | sort(no_such=1) }}"
bad_order: "{{ '2' > 1 }}"
bad_sort: "{{ [1, 'a'] | sort }}"
bad_membership: "{{ 1 in 'a1' }}"
bad_loop: "{% for x in nothing %}{% endfor %}"
bad_mandatory: "{{ absent | mandatory | default(1) }}"
bad_hidden_by_default: "{{ bad_division | default(1) }}"
bad_cycle: "{{ bad_cycle }}"
bad_syntax: "{{ 1 +"
