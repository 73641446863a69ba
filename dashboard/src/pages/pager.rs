//! The links between the pages of a long table.

use askama::Template;

use crate::text::Number;

#[derive(Template)]
#[template(path = "pager.html")]
pub struct Pager {
    first: u32,
    last: u32,
    total: u32,
    previous: Option<String>,
    next: Option<String>,
}

impl Pager {
    /// `link` leads to the page that starts at an offset.
    pub fn new(offset: u32, size: u32, total: u32, link: impl Fn(u32) -> String) -> Self {
        let last = offset.saturating_add(size).min(total);
        Self {
            first: offset.saturating_add(1),
            last,
            total,
            previous: (offset > 0).then(|| link(offset.min(total).saturating_sub(size))),
            next: (last < total).then(|| link(last)),
        }
    }
}
