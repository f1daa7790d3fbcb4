// The dialog that asks before a run starts, and the request that starts it exactly once.
import { api, h } from './common.js';

const KEY_LIFETIME_MS = 3600_000;

// Calls `act` only for the first click of a double click. The second may land on another button.
export const onSingleClick = (act) => (event) => {
  if (event.detail > 1) event.preventDefault();
  else act?.();
};

// Shows `content` with a button for `action`, which calls `submit`. If that fails, the dialog stays
// open with the error, unless `explain` returns true because it has shown the error elsewhere.
export function openDialog({ title, content, action, submit, explain }) {
  if (document.querySelector('dialog')) return;
  const errorText = h('p.failed', { role: 'alert' });
  let isSubmitting = false;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (isSubmitting) return;
    isSubmitting = true;
    errorText.textContent = '';
    try {
      await submit();
      dialog.close();
    } catch (error) {
      if (!explain?.(error)) errorText.textContent = error.message;
      isSubmitting = false;
    }
  };
  const dialog = h(
    'dialog',
    { onclose: () => dialog.remove(), 'aria-labelledby': 'question' },
    h(
      'form',
      { onsubmit },
      h('h1', { id: 'question' }, title),
      content,
      errorText,
      h(
        'div.bar',
        null,
        h('button.end', { type: 'button', onclick: onSingleClick(() => dialog.close()) }, 'Close'),
        h('button.primary', { onclick: onSingleClick() }, action),
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

// Posts a launch and goes to its run. Until the server has answered, every try sends the same key,
// also after a reload, so the server makes one run of them all.
export async function startRun(path, body) {
  const kept = JSON.parse(sessionStorage.getItem(path));
  const key =
    kept?.until > Date.now() ? kept.key : crypto.getRandomValues(new Uint32Array(4)).join('-');
  sessionStorage.setItem(path, JSON.stringify({ key, until: Date.now() + KEY_LIFETIME_MS }));
  const run = await api(path, body, { 'Idempotency-Key': key }).catch((error) => {
    const earlier = error.content?.job;
    if (typeof earlier !== 'number') throw error;
    sessionStorage.removeItem(path);
    throw new Error(
      `An earlier try has started run ${earlier}, with other answers. Send this again to start one more.`,
    );
  });
  sessionStorage.removeItem(path);
  location.assign(`/runs/${run.id}`);
}
