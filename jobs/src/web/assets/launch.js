// The form that launches a job, with its survey and what else the job lets a launch set.
import { api, h, notify } from './common.js';
import { openDialog, startRun } from './dialog.js';

const PLAIN_TEXT = { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false' };

export async function openLaunchDialog(url, isCheck) {
  // The jobs file may have changed since the job was listed.
  const replies = await Promise.all([api(url), api(`${url}survey_spec/`)]).catch((error) =>
    notify(error.message),
  );
  if (!replies) return;
  const [job, survey] = replies;
  const questions = survey.spec.map(questionField);
  const settings = [
    job.ask_limit_on_launch && textField('Limit', 'limit', job.limit || 'all hosts'),
    job.ask_tags_on_launch && textField('Tags', 'job_tags'),
    job.ask_tags_on_launch && textField('Skip tags', 'skip_tags'),
    job.ask_verbosity_on_launch && textField('Verbosity', 'verbosity', '0'),
  ].filter(Boolean);
  const variables = job.allowed_variables.map((name) => textField(h('code', null, name), name));
  const submit = () => {
    const body = { job_type: isCheck ? 'check' : 'run', extra_vars: {} };
    for (const { name, value } of filledInputs(settings)) body[name] = value;
    for (const { name, value } of filledInputs(variables))
      body.extra_vars[name] = value === 'true' || (value !== 'false' && value);
    for (const question of questions) {
      question.showError();
      body.extra_vars[question.variable] = question.answer();
    }
    return startRun(job.related.launch, body);
  };
  const explain = (error) => {
    const reasons = new Map(Object.entries(error.content?.survey_errors ?? {}));
    const wrong = questions.filter((question) => reasons.has(question.variable));
    for (const question of wrong) question.showError(reasons.get(question.variable));
    wrong[0]?.element.querySelector('input, select, textarea').focus();
    return wrong.length > 0;
  };
  const action = isCheck ? 'Check' : 'Launch';
  openDialog({
    title: `${action} ${job.name}`,
    content: [
      h('p.quiet', null, effectOf(job, isCheck)),
      questions.map((question) => question.element),
      settings,
      variables,
    ],
    action,
    submit,
    explain,
  });
}

function effectOf(job, isCheck) {
  if (isCheck) return 'It shows what would change, and changes nothing.';
  if (job.needs_approval) return 'A check runs first. Somebody else must then approve its plan.';
  return job.command === 'status' ? 'It changes nothing.' : 'It may change hosts.';
}

const textField = (label, name, placeholder) =>
  h('label', null, label, h('input', { name, placeholder, ...PLAIN_TEXT }));

const filledInputs = (labels) =>
  labels.map((label) => label.querySelector('input')).filter((input) => input.value);

function questionField(question, index) {
  const notesId = `notes-${index}`;
  const errorText = h('small.failed', { role: 'alert' });
  const help = [question.question_description, boundsOf(question)].filter(Boolean).join(' ');
  const notes = h('div', { id: notesId }, help && h('small', null, help), errorText);
  const title = [question.question_name, !question.required && h('span.quiet', null, ' (optional)')];
  const isMultiple = question.type === 'multiselect';
  const control = isMultiple ? checkboxes(question, title) : singleControl(question);
  control.setAttribute('aria-describedby', notesId);
  const labelled = isMultiple ? control : h('label', null, h('span', null, title), control);
  const ticked = () => [...control.querySelectorAll(':checked')].map((box) => box.value);
  return {
    variable: question.variable,
    element: h('div.question', null, labelled, notes),
    answer: () => (isMultiple ? ticked() : control.value),
    showError: (reason = '') => {
      errorText.textContent = reason;
      control.setAttribute('aria-invalid', reason !== '');
    },
  };
}

function checkboxes({ choices, default: ticked }, title) {
  const box = (value) => h('input', { type: 'checkbox', value, checked: ticked.includes(value) });
  return h(
    'fieldset',
    null,
    h('legend', null, title),
    choices.map((choice) => h('label', null, box(choice), choice)),
  );
}

// Numbers are typed as text, so that the server's reason is shown for a wrong one too.
function singleControl({ type, choices, required, default: value }) {
  if (type === 'textarea') return h('textarea', { rows: 3, ...PLAIN_TEXT }, value);
  if (type === 'password') return h('input', { type: 'password', autocomplete: 'new-password' });
  if (type !== 'multiplechoice') return h('input', { value, ...PLAIN_TEXT });
  const options = required && value !== '' ? choices : ['', ...choices];
  return h(
    'select',
    null,
    options.map((choice) => h('option', { value: choice, selected: choice === value }, choice)),
  );
}

function boundsOf({ type, min, max }) {
  if (min === null && max === null) return '';
  const unit = { integer: '', float: '', multiselect: ' choices' }[type] ?? ' characters';
  if (min === null) return `At most ${max}${unit}.`;
  return max === null ? `At least ${min}${unit}.` : `From ${min} to ${max}${unit}.`;
}
