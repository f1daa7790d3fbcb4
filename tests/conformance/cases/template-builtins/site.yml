- hosts: all
  gather_facts: false
  tasks:
    - copy:
        dest: out/values.json
        content: "{{ values | to_json }}"
  vars:
    values:
      - >-
        {{ [[1,2,3] | permutations(2) | list] | to_json }}
      - >-
        {{ [[1,2,3] | combinations(2) | list] | to_json }}
      - >-
        {{ [[{'a':1,'s':[1,2]},{'a':2}] | subelements('s', skip_missing=True)] | to_json }}
      - >-
        {{ ['hello' | comment] | to_json }}
      - >-
        {{ ['a\nb' | comment('c')] | to_json }}
      - >-
        {{ ['a' | comment('xml')] | to_json }}
      - >-
        {{ ['a' | comment('plain', prefix='#######\n#', postfix='#\n#######')] | to_json }}
      - >-
        {{ ['a' | comment(decoration='; ')] | to_json }}
      - >-
        {{ [1048576 | human_readable] | to_json }}
      - >-
        {{ [1500 | human_readable(isbits=True, unit='K')] | to_json }}
      - >-
        {{ ['1.5 GB' | human_to_bytes] | to_json }}
      - >-
        {{ [60 | random(seed='host1')] | to_json }}
      - >-
        {{ [100 | random(start=10, step=5, seed=3)] | to_json }}
      - >-
        {{ [['a','b','c','d'] | shuffle(seed='x')] | to_json }}
      - >-
        {{ [['a','b','c','d'] | random(seed='y')] | to_json }}
      - >-
        {{ ['secret' | password_hash('sha512', 'saltsalt', rounds=5000)] | to_json }}
      - >-
        {{ ['secret' | password_hash('sha256', 'saltsalt', rounds=6000)] | to_json }}
      - >-
        {{ ['secret' | password_hash('md5', 'salt')] | to_json }}
      - >-
        {{ ['secret' | password_hash('sha512', 'saltsalt')] | to_json }}
      - >-
        {{ ['2020-01-02 03:04:05' | to_datetime | string] | to_json }}
      - >-
        {{ [(('2020-01-03 00:00:00' | to_datetime) - ('2020-01-01' | to_datetime('%Y-%m-%d'))).days] | to_json }}
      - >-
        {{ [(('2020-01-03 00:00:01' | to_datetime) - ('2020-01-01' | to_datetime('%Y-%m-%d'))).total_seconds()] | to_json }}
      - >-
        {{ [('2020-01-02 03:04:05' | to_datetime).strftime('%d %b %Y')] | to_json }}
      - >-
        {{ [('2020-01-02 03:04:05' | to_datetime).year] | to_json }}
      - >-
        {{ ['%Y-%m-%d %H' | strftime(86400, utc=True)] | to_json }}
      - >-
        {{ [now(utc=true).year > 2000] | to_json }}
      - >-
        {{ [now(fmt='%Y') | length] | to_json }}
      - >-
        {{ ['/a/b/c' | relpath('/a/d')] | to_json }}
      - >-
        {{ [['/a/b/c','/a/b/d'] | commonpath] | to_json }}
      - >-
        {{ ['C:\\a\\b.txt' | win_basename] | to_json }}
      - >-
        {{ ['C:\\a\\b.txt' | win_dirname] | to_json }}
      - >-
        {{ ['C:\\a\\b.txt' | win_splitdrive] | to_json }}
      - >-
        {{ ['$TZ/x' | expandvars] | to_json }}
      - >-
        {{ ['a%20b' | urldecode] | to_json }}
      - >-
        {{ [{'a':'x y','b':1} | urlencode] | to_json }}
      - >-
        {{ ['<b>x</b> y' | striptags] | to_json }}
      - >-
        {{ ['<a&"b>' | e] | to_json }}
      - >-
        {{ ['<a>' | forceescape] | to_json }}
      - >-
        {{ ['one two three four five' | wordwrap(9)] | to_json }}
      - >-
        {{ ['one two three four five' | truncate(12)] | to_json }}
      - >-
        {{ ['one two three four five' | truncate(12, true, '~', 0)] | to_json }}
      - >-
        {{ ['one two' | wordcount] | to_json }}
      - >-
        {{ [123456789 | filesizeformat] | to_json }}
      - >-
        {{ [123456789 | filesizeformat(true)] | to_json }}
      - >-
        {{ [[1,2,3,4,5] | slice(2) | list] | to_json }}
      - >-
        {{ [[1,2,3,4,5] | batch(2, 0) | list] | to_json }}
      - >-
        {{ [{'b':1,'a':[1,2]} | pprint] | to_json }}
      - >-
        {{ [{'a':'x','b':none} | xmlattr] | to_json }}
      - >-
        {{ ['see http://a.example now' | urlize] | to_json }}
      - >-
        {{ ['x' | vault('pw', salt='s') | unvault('pw')] | to_json }}
      - >-
        {{ ['abc' | hash('sha256')] | to_json }}
      - >-
        {{ ['abc' | b64encode(encoding='utf-16-le')] | to_json }}
      - >-
        {{ [[1,[2,[3,none]]] | flatten(levels=1, skip_nulls=False)] | to_json }}
      - >-
        {{ [{'a':[1]} | combine({'a':[1,2]}, list_merge='append_rp')] | to_json }}
      - >-
        {{ [[{'k':'a','v':1}] | items2dict(key_name='k', value_name='v')] | to_json }}
      - >-
        {{ [['a','B','A'] | unique] | to_json }}
      - >-
        {{ [['a','B','A'] | unique(case_sensitive=True)] | to_json }}
      - >-
        {{ [[{'a':2},{'a':1}] | min(attribute='a')] | to_json }}
      - >-
        {{ [2.567 | round(1, 'floor')] | to_json }}
      - >-
        {{ ['0x1f' | int(base=16)] | to_json }}
      - >-
        {{ ['%05.1f|%-4s|%x' | format(3.14159, 'a', 255)] | to_json }}
      - >-
        {{ ['%(a)s-%(b)03d' % {'a':'x','b':7}] | to_json }}
      - >-
        {{ ['a,b'.rsplit(',', 1)] | to_json }}
      - >-
        {{ ['a b'.partition(' ')] | to_json }}
      - >-
        {{ ['abc'.zfill(5) ~ 'abc'.ljust(5,'.') ~ 'Abc'.swapcase()] | to_json }}
      - >-
        {{ ['a\nb'.splitlines()] | to_json }}
      - >-
        {{ ['abc'.encode('utf-8').decode('utf-8')] | to_json }}
      - >-
        {{ ['abc'[::-1] ~ 'abc'[-1]] | to_json }}
      - >-
        {{ [[3,1,2].index(1)] | to_json }}
      - >-
        {{ [{'a':1}.setdefault('b', 2)] | to_json }}
      - >-
        {{ [dict(a=1, **{'b':2})] | to_json }}
      - >-
        {{ [dict([['a',1]])] | to_json }}
      - >-
        {{ [range(10, 0, -3) | list] | to_json }}
      - >-
        {{ [cycler('a','b').next()] | to_json }}
      - >-
        {{ [7 // -2 ~ ' ' ~ 7 % -2 ~ ' ' ~ 2 ** -1] | to_json }}
      - >-
        {{ [none | ternary('a','b','c')] | to_json }}
      - >-
        {{ ['yes' | bool and 'off' | bool] | to_json }}
      - >-
        {{ [1 | type_debug ~ [] | type_debug ~ none | type_debug ~ 1.0 | type_debug] | to_json }}
      - >-
        {{ ['1.2.3' is version('1.10', 'lt')] | to_json }}
      - >-
        {{ ['1.0.post1' is version('1.0', '>', version_type='pep440')] | to_json }}
      - >-
        {{ ['nan' | float is nan] | to_json }}
      - >-
        {{ ['http://a.example/x' is url] | to_json }}
      - >-
        {{ ['urn:isbn:1' is urn] | to_json }}
      - >-
        {{ ['a:b' is uri] | to_json }}
      - >-
        {{ ['$ANSIBLE_VAULT;1.1' is vault_encrypted] | to_json }}
      - >-
        {{ [[1] is subset([1,2]) and 'x' is abs] | to_json }}
      - >-
        {{ ['odd' is test] | to_json }}
      - >-
        {{ [{'changed':true} is change] | to_json }}
      - >-
        {{ [1 is integer and 1.0 is float and 'a' is sequence and {} is iterable] | to_json }}
      - >-
        {{ ['10.0.0.5/24' | ansible.utils.ipaddr('network/prefix')] | to_json }}
      - >-
        {{ ['10.0.0.5/24' | ansible.utils.ipaddr('range_usable')] | to_json }}
      - >-
        {{ ['10.0.0.0/24' | ansible.utils.ipaddr('-1')] | to_json }}
      - >-
        {{ ['10.0.0.5' | ansible.utils.ipaddr('revdns')] | to_json }}
      - >-
        {{ [['10.0.0.5','8.8.8.8','x'] | ansible.utils.ipaddr('private')] | to_json }}
      - >-
        {{ ['10.0.0.0/24' | ansible.utils.ipaddr('size')] | to_json }}
      - >-
        {{ ['::1' | ansible.utils.ipwrap] | to_json }}
      - >-
        {{ [{'a':[{'n':1,'t':'x'},{'n':2}]} | community.general.json_query('a[?n>`1`].n | [0]')] | to_json }}
      - >-
        {{ [[{'n':'b'},{'n':'a'}] | json_query('sort_by(@,&n)[].{x:n}')] | to_json }}
      - >-
        {{ [[['a',1]] | community.general.dict] | to_json }}
      - >-
        {{ [{'a':{'b':[1,{'c':none}]},'é':'x: y'} | to_nice_yaml(indent=2)] | to_json }}
      - >-
        {{ [{'b':1,'a':[1,2]} | to_yaml] | to_json }}
      - >-
        {{ [{'b':1,'a':'é'} | to_nice_json] | to_json }}
      - >-
        {{ [{'b':1,'a':'é'} | to_json(ensure_ascii=False, sort_keys=True, separators=(',',':'))] | to_json }}
      - >-
        {{ ['a1b22' | regex_findall('(\\w)(\\d+)')] | to_json }}
      - >-
        {{ ['aaa' | regex_replace('a', 'b', count=2)] | to_json }}
      - >-
        {{ ['a.b' | regex_escape('posix_basic')] | to_json }}
      - >-
        {{ [lookup('sequence', 'start=1 end=5 stride=2 format=n%02d')] | to_json }}
      - >-
        {{ [query('sequence', count=2)] | to_json }}
      - >-
        {{ [query('nested', [1,2], ['a'])] | to_json }}
      - >-
        {{ [query('together', [1,2], ['a'])] | to_json }}
      - >-
        {{ [query('indexed_items', ['a','b'])] | to_json }}
      - >-
        {{ [query('subelements', [{'s':[1]}], 's')] | to_json }}
      - >-
        {{ [query('dict', {'a':1})] | to_json }}
      - >-
        {{ [lookup('first_found', ['no', 'site.yml']) | basename] | to_json }}
      - >-
        {{ [lookup('first_found', {'files':['no'], 'skip':true})] | to_json }}
      - >-
        {{ [lookup('first_found', 'no', errors='ignore')] | to_json }}
      - >-
        {{ [lookup('ini', 'k', section='s', file='data.ini')] | to_json }}
      - >-
        {{ [lookup('ini', 'k section=s file=data.ini')] | to_json }}
      - >-
        {{ [lookup('ini', 'z', section='s', file='data.ini', default='d')] | to_json }}
      - >-
        {{ [lookup('csvfile', 'b file=data.csv delimiter=, col=1')] | to_json }}
      - >-
        {{ [lookup('csvfile', 'b', file='data.csv', delimiter=',', col=0)] | to_json }}
      - >-
        {{ [lookup('template', 'part.j2', template_vars={'x':1})] | to_json }}
      - >-
        {{ [lookup('file', 'data.csv', rstrip=false)] | to_json }}
      - >-
        {{ [lookup('password', '/dev/null length=12 chars=digits') | length] | to_json }}
      - >-
        {{ [lookup('password', '/dev/null', seed='s', length=8)] | to_json }}
      - >-
        {{ [lookup('random_choice', 'a')] | to_json }}
      - >-
        {{ [lookup('config', 'DEFAULT_TIMEOUT')] | to_json }}
      - >-
        {{ [lookup('unvault', 'data.csv') | string] | to_json }}
      - >-
        {{ [lookup('env', 'NOPE', default='d')] | to_json }}
      - >-
        {{ [lookup('vars', 'nope', default=[1])] | to_json }}
      - >-
        {{ [query('varnames', '^ansible_play_n')] | to_json }}
      - >-
        {{ [query('lines', 'echo a; echo b')] | to_json }}
      - >-
        {{ [lookup('list', 1, 2)] | to_json }}
      - >-
        {{ [query('flattened', [1,[2,[3]]])] | to_json }}
      - >-
        {{ [query('cartesian', [1],[2,3])] | to_json }}
      - >-
        {{ [ansible_version.major ~ ansible_check_mode ~ ansible_run_tags ~ ansible_host ~ ansible_connection] | to_json }}
      - >-
        {{ [undef(hint='x') is defined] | to_json }}
      - >-
        {{ [[1,2] | map('string') | zip(['a','b']) | map('join', '=') | join(',')] | to_json }}
      - >-
        {{ [[{'a':{'b':1}},{}] | map(attribute='a.b', default=0) | list] | to_json }}
      - >-
        {{ [[{'t':'x'},{'t':'X'}] | groupby('t') | map(attribute='grouper') | list] | to_json }}
      - >-
        {{ ['a\nb\n\nc' | indent(2, true, true)] | to_json }}
      - >-
        {{ [[1,2,3] | sum(start=1) + [[1],[2]] | sum(start=[]) | length] | to_json }}
      - >-
        {{ ['ab' * 2 ~ [0] * 2] | to_json }}
      - >-
        {{ ['x' | to_uuid] | to_json }}
      - >-
        {{ ['a b' | split | last] | to_json }}
      - >-
        {{ [{'a':1}.keys() | list + {'a':1}.items() | list] | to_json }}
      - >-
        {{ ['1' | int + '1.9' | int + 'x' | int(5)] | to_json }}
