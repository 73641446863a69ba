//! Job specs and cluster settings: types, defaults and validation.
