//! Plain tables, with columns as wide as their widest cell.

use console::{Alignment, measure_text_width, pad_str};

use crate::terminal::line;

pub(crate) struct Table {
    rows: Vec<Vec<String>>,
    /// The columns of numbers.
    right_aligned: &'static [usize],
}

impl Table {
    /// With no headings, there is no header row.
    pub fn new(headings: &[&str], right_aligned: &'static [usize]) -> Self {
        let mut table = Self { rows: Vec::new(), right_aligned };
        if !headings.is_empty() {
            table.row(headings);
        }
        table
    }

    pub fn row(&mut self, cells: &[impl AsRef<str>]) {
        self.rows.push(cells.iter().map(|cell| line(cell.as_ref()).into_owned()).collect());
    }

    pub fn lines(&self) -> Vec<String> {
        let width = |column: usize| self.rows.iter().map(|row| measure_text_width(&row[column])).max();
        let widths: Vec<_> = (0..self.rows.first().map_or(0, Vec::len)).filter_map(width).collect();
        let render = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
                let side =
                    if self.right_aligned.contains(&column) { Alignment::Right } else { Alignment::Left };
                pad_str(cell, width, side, None)
            });
            cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
        self.rows.iter().map(render).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_whatever_the_cells_hold() {
        let mut table = Table::new(&["NAME", "N"], &[1]);
        table.row(&["词频", "10"]);
        table.row(&["a\nb\tc", "7"]);
        assert_eq!(table.lines(), ["NAME      N", "词频     10", r"a\nb\tc   7"]);
    }
}
