//! A job's graph, drawn like a history of commits: a row for each step, with the lines between steps at its left.
//!
//! Unlike boxes side by side, this fits a phone however much the pipeline branches.

use std::fmt::Write;

use jetmill_protocol::StepNode;

/// These are in pixels. Lanes move closer together to keep within the width.
const LANE_PITCH: f32 = 18.0;
const MAX_WIDTH: f32 = 90.0;
/// Where a step's dot is in its row, level with its name.
const DOT_Y: u32 = 20;
/// Further than any row is high. The row cuts a line off at its edge.
const PAST_THE_ROW: u32 = 999;

pub struct Graph<'a> {
    pub width: f32,
    pub dot_y: u32,
    pub rows: Vec<GraphRow<'a>>,
}

pub struct GraphRow<'a> {
    pub node: &'a StepNode,
    pub dot_x: f32,
    /// An SVG path of every line in the row.
    pub lines: String,
}

/// A step's line runs down one lane, from its own row to that of the last step that comes after it.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Line {
    lane: usize,
    last_row: usize,
}

impl<'a> Graph<'a> {
    /// `None` unless the job has several steps.
    pub fn new(nodes: &'a [StepNode]) -> Option<Self> {
        let lines = lay_out(&nodes.iter().map(|node| &node.after[..]).collect::<Vec<_>>());
        let lanes = lines.iter().map(|line| line.lane + 1).max().filter(|_| nodes.len() > 1)? as f32;
        let pitch = LANE_PITCH.min(MAX_WIDTH / lanes);
        let x = |line: &Line| (LANE_PITCH / 2.0 + line.lane as f32 * pitch).round();
        let row = |(row, node): (usize, &'a StepNode)| {
            let (dot_x, mut path) = (x(&lines[row]), String::new());
            for (earlier, line) in lines[..row].iter().enumerate() {
                if node.after.contains(&earlier) {
                    let _ = write!(path, "M{0} 0Q{0} {DOT_Y} {dot_x} {DOT_Y}", x(line));
                }
                if line.last_row > row {
                    let _ = write!(path, "M{} 0V{PAST_THE_ROW}", x(line));
                }
            }
            if lines[row].last_row > row {
                let _ = write!(path, "M{dot_x} {DOT_Y}V{PAST_THE_ROW}");
            }
            GraphRow { node, dot_x, lines: path }
        };
        let width = LANE_PITCH + (lanes - 1.0) * pitch;
        Some(Self { width, dot_y: DOT_Y, rows: nodes.iter().enumerate().map(row).collect() })
    }
}

/// Takes the steps that each one comes after, and gives each the leftmost lane that is free in its row.
fn lay_out(after: &[&[usize]]) -> Vec<Line> {
    let mut lines = Vec::<Line>::new();
    for row in 0..after.len() {
        let is_free = |&lane: &usize| !lines.iter().any(|line| line.lane == lane && line.last_row > row);
        let lane = (0..row).find(is_free).unwrap_or(row);
        let last_row = after.iter().rposition(|earlier| earlier.contains(&row)).unwrap_or(row);
        lines.push(Line { lane, last_row });
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_keeps_one_lane_and_a_branch_takes_another() {
        let lanes = |after: &[&[usize]]| lay_out(after).iter().map(|line| line.lane).collect::<Vec<_>>();
        assert_eq!(lanes(&[&[], &[0], &[1]]), [0, 0, 0]);
        assert_eq!(lanes(&[&[], &[0], &[0], &[1, 2]]), [0, 1, 0, 0]);
        assert_eq!(lanes(&[&[], &[], &[], &[0, 1, 2]]), [0, 1, 2, 0]);
    }
}
