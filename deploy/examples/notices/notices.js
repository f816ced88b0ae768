// Shows a hub's events as they arrive. Whatever an event says goes on the page as text, never as markup.
'use strict';

const KEPT = 10_000; // notices on the page, and so keys remembered
const form = document.querySelector('form');
const state = document.querySelector('#state');
const list = document.querySelector('#notices');
const seen = new Set();
let stop = () => {};

// parse keeps the digits of a number that JavaScript would round, where the browser can.
function parse(payload) {
  return JSON.parse(payload, (_, value, context) =>
    typeof value === 'number' && JSON.rawJSON && String(value) !== context.source ? JSON.rawJSON(context.source) : value);
}

function lines({data}) {
  if (!data) return ['This notice is too large for a message; the feed has it.'];
  const isDigest = 'merge_key' in data && Array.isArray(data.events);
  return (isDigest ? data.events : [data]).map(event => typeof event?.text === 'string' ? event.text : JSON.stringify(event));
}

function element(tag, text) {
  return Object.assign(document.createElement(tag), {textContent: text});
}

function receive(payload) {
  let message;
  try {
    message = parse(payload);
  } catch {
    return;
  }
  if (message?.v !== 1 || !Array.isArray(message.entries)) return;
  for (const entry of message.entries) {
    // Messages may repeat: after a lost acknowledgement, a restart of the hub, or a replay.
    const key = JSON.stringify(entry?.key);
    if (entry?.op !== 'event' || seen.has(key) || Date.parse(entry.expires) < Date.now()) continue;
    seen.add(key);
    const item = document.createElement('li');
    item.append(...lines(entry).map(line => element('p', line)), element('small', `${message.scope} · ${new Date().toLocaleTimeString()}`));
    list.prepend(item);
    if (seen.size > KEPT) {
      seen.delete(seen.values().next().value);
      list.lastChild.remove();
    }
  }
}

form.addEventListener('submit', submission => {
  submission.preventDefault();
  const {broker, filter, grant, token} = Object.fromEntries(new FormData(form));
  stop();
  state.textContent = 'Connecting.';
  try {
    stop = mqtt.subscribe({url: broker, username: grant, password: token, filter, onMessage: receive, onState: text => state.textContent = text});
  } catch (error) {
    state.textContent = error.message;
  }
});
