// A window on a run's log. It follows the end, and never holds more than a browser shows with ease.
import { api, empty, h, notify } from './common.js';

const MOST_ENTRIES = 3000;

export class LogView {
  #entries = [];
  #end = 0;
  #hasEarlier = false;
  // Requests take turns, so that a slow answer cannot land among those of another filter.
  #turn = Promise.resolve();
  #isOver = false;

  constructor(id) {
    this.path = `/ui/runs/${id}`;
    const option = ([value, text]) => h('option', { value }, text);
    const onchange = () => this.#restart();
    this.only = h('select', { 'aria-label': 'Show', onchange }, [['', 'Everything'], ['changed', 'Changes and failures'], ['failed', 'Failures']].map(option));
    this.host = h('select', { 'aria-label': 'Host', onchange }, option(['', 'All hosts']));
    this.body = h('div.log', { tabindex: 0, role: 'region', 'aria-label': 'Log' });
    const download = h('a.end', { href: `/api/v2/jobs/${id}/stdout/?format=txt_download`, download: `run-${id}.txt` }, 'Download');
    this.element = h('section.card', null, h('div.bar', null, h('h2', null, 'Log'), this.only, this.host, download), this.body);
  }

  offerHosts(names) {
    const known = new Set([...this.host.options].map((option) => option.value));
    this.host.append(...names.filter((name) => !known.has(name)).map((name) => h('option', { value: name }, name)));
  }

  chooseHost(name) {
    this.host.value = this.host.value === name ? '' : name;
    this.#restart();
  }

  // One request brings the new lines, and the run and its summary, which it gives to the caller.
  catchUp() {
    return this.#inTurn(async () => {
      const look = await this.#fetch('', { after: this.#end });
      this.#isOver = look.run.event_processing_finished;
      this.#follow(look.log);
      return look;
    });
  }

  #inTurn(work) {
    const done = this.#turn.then(work);
    this.#turn = done.catch((error) => notify(error.message));
    return done;
  }

  #restart() {
    this.#inTurn(async () => {
      [this.#entries, this.#end, this.#hasEarlier] = [[], 0, false];
      this.#follow(await this.#fetch('/log', {}));
    });
  }

  #fetch(part, place) {
    const filters = Object.entries({ only: this.only.value, host: this.host.value }).filter(([, value]) => value);
    return api(`${this.path}${part}?${new URLSearchParams([...filters, ...Object.entries(place)])}`);
  }

  #follow({ entries, has_earlier, end }) {
    const { body } = this, isNew = !this.#entries.length;
    const isAtEnd = isNew || body.scrollHeight - body.scrollTop - body.clientHeight < 40;
    const overflows = has_earlier || this.#entries.length > MOST_ENTRIES && entries.length > 0 && isAtEnd;
    // Somebody who has scrolled up to read keeps their place.
    if (overflows && !isAtEnd && !this.#isOver) return;
    this.#end = end;
    if (overflows || isNew) {
      [this.#entries, this.#hasEarlier] = [[...has_earlier ? [] : this.#entries.slice(-MOST_ENTRIES / 2), ...entries], overflows];
      this.#draw();
    } else {
      body.append(...lines(entries, this.#entries.at(-1)));
      this.#entries.push(...entries);
    }
    if (isAtEnd) body.scrollTop = body.scrollHeight;
  }

  async #goBack() {
    const { entries, has_earlier } = await this.#fetch('/log', { before: this.#entries[0]?.number ?? this.#end });
    const fromEnd = this.body.scrollHeight - this.body.scrollTop;
    [this.#entries, this.#hasEarlier] = [[...entries, ...this.#entries], has_earlier];
    this.#draw();
    this.body.scrollTop = this.body.scrollHeight - fromEnd;
    this.body.focus({ preventScroll: true });
  }

  #draw() {
    const earlier = this.#hasEarlier ? [h('button', { onclick: () => this.#inTurn(() => this.#goBack()) }, 'Show earlier lines')] : [];
    const nothing = this.only.value || this.host.value ? 'Nothing matches.' : this.#isOver ? 'It printed nothing.' : 'Nothing so far.';
    this.body.replaceChildren(...earlier, ...(this.#entries.length ? lines(this.#entries, {}) : [empty(nothing)]));
  }
}

function lines(entries, last) {
  return entries.flatMap((entry) => {
    const isRecap = entry.class === 'recap';
    const isNewPlay = entry.play !== last.play;
    // A cluster command's lines name their own tasks.
    const hasHeading = entry.task && (isNewPlay || entry.task !== last.task) && !entry.text.split('\n', 1)[0].endsWith(`] ${entry.task}`);
    const headings = [isRecap ? h('h3', null, 'Recap') : isNewPlay && entry.play && h('h3', null, entry.play), hasHeading && h('h4', null, entry.task)];
    last = entry;
    const text = readable(entry).replace(/^\n?[A-Z][A-Z ]+(\[.*\] )?\*{3,}$\n?/m, '').replace(/^\n+|\s+$/g, '') + (entry.is_cut ? '\n… (the download has the rest)' : '');
    return [...headings.filter(Boolean), h(`pre.${entry.status ?? entry.class}`, null, entry.status === 'changed' || text.includes('\n@@ ') ? coloured(text) : text)];
  });
}

// Ansible's recap and its failures are made for a wide terminal. The download has them as they were.
function readable(entry) {
  if (entry.class === 'recap') return entry.text.replace(/ +\w+=0\b/g, '').replace(/ +: /g, ': ').replace(/ {2,}/g, '  ');
  return entry.text.replace(/^((?:fatal|failed): .*?) => (\{.*\})$/m, (line, head, json) => {
    try {
      const { msg, ...result } = JSON.parse(json);
      const isTelling = ([key, value]) => value !== '' && !/^(changed|start|end|delta|ansible_loop_var|std\w+_lines)$/.test(key);
      const field = ([key, value]) => `  ${key}: ${typeof value === 'string' ? value.trimEnd().replaceAll('\n', '\n    ') : JSON.stringify(value)}`;
      return [`${head} ${typeof msg === 'string' ? msg : JSON.stringify(msg) ?? ''}`, ...Object.entries(result).filter(isTelling).map(field)].join('\n');
    } catch {
      return line;
    }
  });
}

function coloured(text) {
  const kinds = [[/^(---|\+\+\+|@@) /, 'quiet'], [/^\+/, 'added'], [/^-/, 'deleted'], [/^changed: /, '']];
  return text.split('\n').map((line) => h(`span.${kinds.find(([pattern]) => pattern.test(line))?.[1] ?? 'detail'}`, null, line || ' '));
}
