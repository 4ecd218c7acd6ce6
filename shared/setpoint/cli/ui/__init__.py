"""The status page: `reader` caches the state, `views` shapes it, `server` serves it, and `static/` draws it."""
