// A view is the id of a place on the page, and the settings of each part. Its address is a fragment, such as
// #findings?owner=ml&clusters.platform=pcs, because the query string of a presigned link must stay as it is.
// A setting with no prefix belongs to the part that the place names.

function viewAt(hash) {
  const [, target, query] = hash.match(/^#?([^?]*)\??(.*)$/s);
  const settings = new Map();
  for (const [key, value] of new URLSearchParams(query)) {
    const [part, name] = key.includes(".") ? key.split(".") : [target, key];
    if (!settings.has(part)) settings.set(part, new URLSearchParams());
    settings.get(part).set(name, value);
  }
  return { target, settings };
}

function addressOf({ target, settings }) {
  const query = new URLSearchParams();
  for (const [part, own] of settings) {
    for (const [name, value] of own) query.set(part === target ? name : `${part}.${name}`, value);
  }
  return query.size ? `#${target}?${query}` : `#${target}`;
}
