// Helpers that the pages share. Text is only ever inserted as a text node, never as HTML.

// Creates an element. `tag` may have classes after dots, as in 'div.card'.
export function h(tag, properties, ...children) {
  const [name, ...classes] = tag.split('.');
  const element = document.createElement(name);
  for (const [key, value] of Object.entries(properties ?? {})) {
    if (key.startsWith('on')) element[key] = value;
    else if (key === 'style') Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(key, value);
  }
  element.classList.add(...classes.filter(Boolean));
  element.append(
    ...children.flat(2).filter((child) => child !== false && child != null && child !== ''),
  );
  return element;
}

// Replaces the children of `parent` only if they differ from the last render. The keyboard focus
// and the open <details> elements are kept.
export function render(parent, ...children) {
  const next = h('div', null, ...children);
  if (next.innerHTML === parent.renderedHtml) return;
  parent.renderedHtml = next.innerHTML;
  const all = (selector) => [...parent.querySelectorAll(selector)];
  const focused = all('a, button, summary').indexOf(document.activeElement);
  const opened = all('details').map((details) => details.open);
  parent.replaceChildren(...next.childNodes);
  all('details').forEach((details, index) => {
    details.open = opened[index];
  });
  all('a, button, summary')[focused]?.focus({ preventScroll: true });
}

// Gets `path`, or posts `body` to it. An error from the server has its reply in `content`.
export async function api(path, body, ownHeaders) {
  const csrfToken = document.cookie.match(/csrftoken=(\w+)/)?.[1];
  const headers = { 'Content-Type': 'application/json', 'X-CSRFToken': csrfToken, ...ownHeaders };
  const post = { method: 'POST', body: JSON.stringify(body), headers };
  const reply = await fetch(path, body && post).catch(() => {
    throw new Error('The server does not answer.');
  });
  if (reply.status === 401) location.assign(`/login?next=${encodeURIComponent(location.pathname)}`);
  const content = await reply.json().catch(() => ({}));
  if (reply.ok) return content;
  const message = content.detail ?? Object.values(content).flat().join(' ');
  throw Object.assign(new Error(message || reply.statusText), { content });
}

export function notify(text) {
  const notice = document.getElementById('notice');
  notice.hidden = !text;
  if (notice.textContent !== text) notice.textContent = text;
}

// Calls `refresh` repeatedly until it returns false. Later calls are skipped while the page is
// hidden.
export async function poll(refresh, seconds) {
  for (let isFirst = true, hasFailed = false; ; isFirst = false) {
    try {
      const shouldContinue = (document.hidden && !isFirst) || (await refresh());
      if (hasFailed) notify('');
      hasFailed = false;
      if (shouldContinue === false) return;
    } catch (error) {
      hasFailed = true;
      notify(error.message);
    }
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  }
}

export const badge = (state) => h(`span.badge.${state.replace(/\W/g, '')}`, null, state);
export const checkTag = (run) => run.job_type === 'check' && [' ', h('span.tag', null, 'check')];
export const empty = (text) => h('p.empty', null, text);
export const count = (number, noun) => `${number} ${noun}${number === 1 ? '' : 's'}`;

export function duration(seconds) {
  if (seconds < 60) return `${seconds.toFixed(seconds < 1 ? 2 : 1)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes} min ${Math.floor(seconds % 60)} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function relativeTime(time) {
  if (!time) return h('span.quiet', null, '–');
  const date = new Date(time);
  const seconds = (date - Date.now()) / 1000;
  const units = [
    ['day', 86400],
    ['hour', 3600],
    ['minute', 60],
  ];
  const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  let words = seconds > 1 ? 'within a minute' : 'just now';
  if (unit) words = new Intl.RelativeTimeFormat('en').format(Math.round(seconds / size), unit);
  return h('time', { datetime: date.toISOString(), title: date.toLocaleString() }, words);
}

// Each cell carries its heading in data-label, which the style sheet shows on a narrow screen.
export function table(headings, rows) {
  const row = (cells) =>
    h(
      'tr',
      null,
      cells.map((cell, index) => h('td', { 'data-label': headings[index] }, cell)),
    );
  const headingRow = h(
    'tr',
    null,
    headings.map((text) => h('th', { scope: 'col' }, text)),
  );
  return h('table', null, h('thead', null, headingRow), h('tbody', null, rows.map(row)));
}

export function launchedBy(run) {
  const by = run.summary_fields.created_by.username;
  const labels = {
    scheduled: 'Its schedule',
    callback: `Callback from ${by}`,
    workflow: `After ${by}`,
    dependency: `${by}, as a plan`,
  };
  return labels[run.launch_type] ?? by;
}
