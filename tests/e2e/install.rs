//! Installing jetmill, and depending on its job library.
