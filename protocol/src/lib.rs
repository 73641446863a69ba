//! Ids and messages: plain data.
