//! A job's spec as rows of names and values.

use jetmill_config::command::CommandSpec;
use jetmill_config::format::{InputFormat, OutputFormat};
use jetmill_config::{JobSpec, Program, StepSpec};
use serde::Serialize;
use serde_json::Value;

use crate::text::{Length, Number};

/// A job may name thousands of inputs or files. The API lists them all.
const MAX_LISTED: usize = 20;

pub struct Group {
    pub title: String,
    pub rows: Vec<(String, String)>,
}

pub fn groups(spec: &JobSpec) -> Vec<Group> {
    let mut job = Group { title: "Job".into(), rows: Vec::new() };
    job.add("pool", &spec.pool);
    job.add("max attempts", spec.max_attempts);
    job.add("task timeout", if spec.task_timeout.is_zero() { "none".into() } else { spec.task_timeout.brief() });
    job.add("backups", spec.backups);
    job.add("overwrite", spec.overwrite);
    let steps = spec.steps.iter().map(|step| step_group(step, spec));
    steps.chain([job]).collect()
}

fn step_group(step: &StepSpec, spec: &JobSpec) -> Group {
    let title = if spec.steps.len() == 1 { "Step".into() } else { format!("Step: {}", step.name) };
    let mut group = Group { title, rows: Vec::new() };
    match &step.program {
        Program::BuiltIn { name } => group.add("built-in job", name),
        Program::Executable { name, .. } => group.add("executable", name),
        Program::Commands(commands) => group.add_changes("", &**commands, &CommandSpec::default()),
    }
    for earlier in step.after.iter().filter_map(|&index| spec.steps.get(usize::from(index))) {
        group.add("after", &earlier.name);
    }
    group.add_list("input", &step.inputs, |group, input| {
        group.add("input", &input.url);
        group.add_changes("input mapper", &input.mapper, &None);
        group.add_changes("input", &input.format, &InputFormat::default());
    });
    group.add("output", &step.output.url);
    group.add_changes("output", &step.output.format, &OutputFormat::default());
    group.add("reducers", step.reducers.map_or("automatic".into(), |count| count.grouped()));
    group.add("split size", step.split_size.map_or("automatic".into(), |size| size.to_string()));
    group.add("each task", step.task);
    group.add_list("file", &step.files, |group, file| group.add("file", &file.name));
    for (kind, pairs) in [("param", &step.params), ("env", &step.env)] {
        for (name, value) in pairs {
            group.add(kind, format!("{name}={value}"));
        }
    }
    group
}

impl Group {
    fn add(&mut self, name: &str, value: impl ToString) {
        self.rows.push((name.trim().replace('_', " "), value.to_string()));
    }

    fn add_list<T>(&mut self, name: &str, items: &[T], add: impl Fn(&mut Self, &T)) {
        items.iter().take(MAX_LISTED).for_each(|item| add(self, item));
        if items.len() > MAX_LISTED {
            self.add(name, format!("and {} more", (items.len() - MAX_LISTED).grouped()));
        }
    }

    /// Formats and commands have many options, so only those that the job sets are shown.
    fn add_changes<T: Serialize>(&mut self, name: &str, options: &T, defaults: &T) {
        let tree = |options| serde_json::to_value(options).unwrap_or_default();
        self.add_differences(name, &tree(options), &tree(defaults));
    }

    fn add_differences(&mut self, name: &str, value: &Value, default: &Value) {
        match value {
            _ if value == default => {}
            Value::Object(fields) => {
                for (field, value) in fields {
                    self.add_differences(&format!("{name} {field}"), value, &default[field]);
                }
            }
            Value::String(text) if !text.trim().is_empty() => self.add(name, text),
            _ => self.add(name, value),
        }
    }
}
