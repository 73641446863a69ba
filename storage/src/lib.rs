//! URLs, listing, the store's layout and output committers.
