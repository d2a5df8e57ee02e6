// Adds sorting, searching and copying, and keeps the page of a running job current without losing the scroll position.
const all = (selector) => [...document.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const HOLD_SECS_MAX = 30;
const viewState = history.state ?? { open: {} };

function sortBy(head, order) {
  const body = head.closest('table').tBodies[0];
  const value = (row) => row.cells[head.cellIndex].dataset.value * (order === 'ascending' ? 1 : -1);
  body.append(...[...body.rows].sort((one, other) => value(one) - value(other)));
  all('th').forEach((each) => each.removeAttribute('aria-sort'));
  head.setAttribute('aria-sort', order);
  viewState.sort = [head.id, order];
}

for (const head of all('th[data-first]')) {
  const button = Object.assign(document.createElement('button'), { id: `${head.id}-button` });
  button.append(head.textContent.trim());
  head.replaceChildren(button);
  button.onclick = () => {
    const next = { ascending: 'descending', descending: 'ascending' }[head.getAttribute('aria-sort')];
    sortBy(head, next ?? head.dataset.first);
    byId('table').scrollTop = 0;
  };
}

for (const button of all('.to-copy button')) {
  button.hidden = false;
  button.onclick = () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    if (document.execCommand('copy')) {  // Unlike navigator.clipboard, it works in a frame too.
      button.textContent = 'Copied';
      getSelection().removeAllRanges();
    }
  };
}

function search() {
  const words = byId('search').value.toLowerCase().split(/\s+/).filter(Boolean);
  const items = all('#missing-list li');
  for (const item of items) {
    const text = `${item.textContent} ${item.dataset.cause ?? ''}`.toLowerCase();
    item.hidden = !words.every((word) => text.includes(word));
  }
  const count = items.filter((item) => !item.hidden).length, total = items.length.toLocaleString('en');
  byId('matches').textContent = words.length ? `${count.toLocaleString('en')} of the ${total} listed match` : `${total} listed`;
}

if (byId('search')) {
  byId('finder').hidden = false;
  byId('search').value = viewState.search ?? '';
  byId('search').oninput = search;
  search();
}

function saveViewState() {
  // Cards come and go above the reader, so the position is kept as a card and its distance from the window's top.
  const card = scrollY > 0 && all('section').find((each) => each.getBoundingClientRect().bottom > 0);
  viewState.card = card && [card.id, card.getBoundingClientRect().top];
  viewState.open = Object.fromEntries(all('details[id]').map((each) => [each.id, each.open]));
  viewState.scrolled = all('.scroll').map((each) => [each.id, each.scrollLeft, each.scrollTop]);
  viewState.search = byId('search')?.value;
  viewState.focus = document.activeElement.id;
  history.replaceState(viewState, '');
}

function restoreViewState() {
  all('details[id]').forEach((each) => { each.open = viewState.open[each.id] ?? each.open; });
  if (byId(viewState.sort?.[0])) sortBy(byId(viewState.sort[0]), viewState.sort[1]);
  viewState.scrolled?.forEach(([id, left, top]) => byId(id)?.scrollTo(left, top));
  byId(viewState.focus)?.focus({ preventScroll: true });
  const card = byId(viewState.card?.[0]);
  if (card) scrollBy(0, card.getBoundingClientRect().top - viewState.card[1]);
}

function keepCurrent({ writtenAt, reloadSecs, staleSecs }) {
  const ageSecs = () => Math.max(0, Date.now() / 1000 - writtenAt);
  // This is checked only on loading, since a page also grows old while selected text delays its reload.
  const isStale = ageSecs() > staleSecs;
  if (isStale) {
    document.body.classList.add('stale');
    document.title = 'This page is old · spawn-workers';
    byId('verdict').className = 'warn';
    byId('resume').open = true;
  }
  let dueAt = performance.now() + 1000 * (isStale ? Math.max(10, reloadSecs) : reloadSecs);
  let isPressed = false, selectedAt = 0;
  for (const name of ['scroll', 'pointerdown', 'pointerup', 'pointercancel', 'keydown']) {
    addEventListener(name, (event) => {
      if (name.startsWith('pointer')) isPressed = name === 'pointerdown' && event.button === 0;
      dueAt = Math.max(dueAt, performance.now() + 1500);
    }, true);
  }
  const tick = () => {
    if (getSelection().isCollapsed) selectedAt = performance.now();
    const isHeld = !getSelection().isCollapsed && performance.now() - selectedAt < 1000 * HOLD_SECS_MAX, secs = ageSecs();
    const [unit, size] = secs < 100 ? ['s', 1] : secs < 6000 ? ['min', 60] : secs < 172800 ? ['h', 3600] : ['days', 86400];
    byId('age').textContent = `, ${Math.round(secs / size)} ${unit} ago`;
    byId('held').hidden = !isHeld || isStale;
    if (isHeld || isPressed || performance.now() < dueAt) return setTimeout(tick, 250);
    saveViewState();
    location.reload();
  };
  tick();
}

history.scrollRestoration = 'manual';
addEventListener('beforeunload', saveViewState);
if (history.state) restoreViewState();
if (byId('freshness')) keepCurrent(byId('freshness').dataset);
