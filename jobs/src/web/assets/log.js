// A window on a run's log. It follows the end of the log, and drops old entries so that the
// browser stays responsive.
import { api, empty, h, notify } from './common.js';

const MAX_ENTRIES = 3000;

export class LogView {
  #entries = [];
  #end = 0;
  #hasEarlier = false;
  // Requests run one at a time, so that a slow reply for one filter cannot be mixed into the
  // entries of another.
  #lastRequest = Promise.resolve();
  #isOver = false;

  constructor(id, title) {
    this.id = id;
    this.path = `/ui/runs/${id}`;
    const option = ([value, text]) => h('option', { value }, text);
    const onchange = () => this.#reload();
    this.only = h(
      'select',
      { 'aria-label': 'Show', onchange },
      [
        ['', 'Everything'],
        ['changed', 'Changes and failures'],
        ['failed', 'Failures'],
      ].map(option),
    );
    this.host = h('select', { 'aria-label': 'Host', onchange }, option(['', 'All hosts']));
    this.body = h('div.log', { tabindex: 0, role: 'region', 'aria-label': title });
    const download = h(
      'a.end',
      { href: `/api/v2/jobs/${id}/stdout/?format=txt_download`, download: `run-${id}.txt` },
      'Download',
    );
    this.element = h(
      'section.card',
      null,
      h('div.bar', null, h('h2', null, title), this.only, this.host, download),
      this.body,
    );
  }

  addHostOptions(names) {
    const known = new Set([...this.host.options].map((option) => option.value));
    this.host.append(
      ...names.filter((name) => !known.has(name)).map((name) => h('option', { value: name }, name)),
    );
  }

  toggleHostFilter(name) {
    this.host.value = this.host.value === name ? '' : name;
    this.#reload();
  }

  // Fetches the new lines. The same reply has the run and its summary, and is returned.
  fetchUpdate() {
    return this.#enqueue(async () => {
      const reply = await this.#fetch('', { after: this.#end });
      this.#isOver = reply.run.event_processing_finished;
      this.#append(reply.log);
      return reply;
    });
  }

  #enqueue(work) {
    const done = this.#lastRequest.then(work);
    this.#lastRequest = done.catch((error) => notify(error.message));
    return done;
  }

  #reload() {
    this.#enqueue(async () => {
      this.#entries = [];
      this.#end = 0;
      this.#hasEarlier = false;
      this.#append(await this.#fetch('/log', {}));
    });
  }

  #fetch(suffix, range) {
    const filters = Object.entries({ only: this.only.value, host: this.host.value }).filter(
      ([, value]) => value,
    );
    return api(
      `${this.path}${suffix}?${new URLSearchParams([...filters, ...Object.entries(range)])}`,
    );
  }

  #append({ entries, has_earlier, end }) {
    const { body } = this;
    const isNew = !this.#entries.length;
    const isAtEnd = isNew || body.scrollHeight - body.scrollTop - body.clientHeight < 40;
    const overflows =
      has_earlier || (this.#entries.length > MAX_ENTRIES && entries.length > 0 && isAtEnd);
    // Do not replace the entries while the user has scrolled up to read them.
    if (overflows && !isAtEnd && !this.#isOver) return;
    this.#end = end;
    if (overflows || isNew) {
      const kept = has_earlier ? [] : this.#entries.slice(-MAX_ENTRIES / 2);
      this.#entries = [...kept, ...entries];
      this.#hasEarlier = overflows;
      this.#draw();
    } else {
      body.append(...renderEntries(entries, this.#entries.at(-1)));
      this.#entries.push(...entries);
    }
    if (isAtEnd) body.scrollTop = body.scrollHeight;
  }

  async #loadEarlier() {
    const { entries, has_earlier } = await this.#fetch('/log', {
      before: this.#entries[0]?.number ?? this.#end,
    });
    const fromEnd = this.body.scrollHeight - this.body.scrollTop;
    this.#entries = [...entries, ...this.#entries];
    this.#hasEarlier = has_earlier;
    this.#draw();
    this.body.scrollTop = this.body.scrollHeight - fromEnd;
    this.body.focus({ preventScroll: true });
  }

  #draw() {
    const earlier = this.#hasEarlier
      ? [
          h(
            'button',
            { onclick: () => this.#enqueue(() => this.#loadEarlier()) },
            'Show earlier lines',
          ),
        ]
      : [];
    const isFiltered = this.only.value || this.host.value;
    const noOutput = this.#isOver ? 'It printed nothing.' : 'Nothing so far.';
    const emptyText = isFiltered ? 'Nothing matches.' : noOutput;
    this.body.replaceChildren(
      ...earlier,
      ...(this.#entries.length ? renderEntries(this.#entries, {}) : [empty(emptyText)]),
    );
  }
}

function renderEntries(entries, last) {
  return entries.flatMap((entry) => {
    const isRecap = entry.class === 'recap';
    const isNewPlay = entry.play !== last.play;
    // A cluster command's lines already name their task, so they need no heading.
    const hasHeading =
      entry.task &&
      (isNewPlay || entry.task !== last.task) &&
      !entry.text.split('\n', 1)[0].endsWith(`] ${entry.task}`);
    const headings = [
      isRecap ? h('h3', null, 'Recap') : isNewPlay && entry.play && h('h3', null, entry.play),
      hasHeading && h('h4', null, entry.task),
    ];
    last = entry;
    const text =
      readableText(entry)
        .replace(/^\n?[A-Z][A-Z ]+(\[.*\] )?\*{3,}$\n?/m, '')
        .replace(/^\n+|\s+$/g, '') + (entry.is_cut ? '\n… (the download has the rest)' : '');
    return [
      ...headings.filter(Boolean),
      h(
        `pre.${entry.status ?? entry.class}`,
        null,
        entry.status === 'changed' || text.includes('\n@@ ') ? colouredDiff(text) : text,
      ),
    ];
  });
}

// Ansible's recap and failure lines are made for a wide terminal, so they are reformatted here.
// The download keeps the original text.
function readableText(entry) {
  if (entry.class === 'recap')
    return entry.text
      .replace(/ +\w+=0\b/g, '')
      .replace(/ +: /g, ': ')
      .replace(/ {2,}/g, '  ');
  return entry.text.replace(/^((?:fatal|failed): .*?) => (\{.*\})$/m, (line, head, json) => {
    try {
      const { msg, ...result } = JSON.parse(json);
      const isInformative = ([key, value]) =>
        value !== '' && !/^(changed|start|end|delta|ansible_loop_var|std\w+_lines)$/.test(key);
      const valueText = (value) =>
        typeof value === 'string'
          ? value.trimEnd().replaceAll('\n', '\n    ')
          : JSON.stringify(value);
      const field = ([key, value]) => `  ${key}: ${valueText(value)}`;
      return [
        `${head} ${typeof msg === 'string' ? msg : (JSON.stringify(msg) ?? '')}`,
        ...Object.entries(result).filter(isInformative).map(field),
      ].join('\n');
    } catch {
      return line;
    }
  });
}

function colouredDiff(text) {
  const kinds = [
    [/^(---|\+\+\+|@@) /, 'quiet'],
    [/^\+/, 'added'],
    [/^-/, 'deleted'],
    [/^changed: /, ''],
  ];
  return text
    .split('\n')
    .map((line) =>
      h(
        `span.${kinds.find(([pattern]) => pattern.test(line))?.[1] ?? 'detail'}`,
        null,
        line || ' ',
      ),
    );
}
