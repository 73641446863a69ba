//! Which step reads which, and an order in which they can run.

use jetmill_config::{MAX_STEPS, nearest};

use super::Mistake;
use super::file::{Section, Source};

/// The name of the step that `reference` means, and the path below that step's output.
pub(super) fn split_reference(reference: &str) -> (&str, &str) {
    reference.split_once('/').unwrap_or((reference, ""))
}

/// The steps that `step` reads, with the line that says so.
pub(super) fn sources(step: &Section) -> impl Iterator<Item = (&str, Option<usize>)> {
    step.inputs.iter().filter_map(|input| match &input.source {
        Source::Step(reference) => Some((split_reference(reference).0, input.line)),
        _ => None,
    })
}

/// Puts each step after those that it reads, and otherwise keeps the file's order.
pub(super) fn in_running_order(mut waiting: Vec<Section>) -> Result<Vec<Section>, Mistake> {
    if let Some(surplus) = waiting.get(MAX_STEPS) {
        return Err(Mistake::at(surplus.line, format_args!("a job is limited to {MAX_STEPS} steps")));
    }
    for step in &waiting {
        for (name, line) in sources(step) {
            if !waiting.iter().any(|other| other.name == name) {
                let others =
                    waiting.iter().map(|other| other.name.as_str()).filter(|other| *other != step.name);
                let advice = nearest(name, others).map(|meant| format!(": did you mean `{meant}`?"));
                let problem = format!("there is no step `{name}`{}", advice.unwrap_or_default());
                return Err(Mistake::at(line, problem));
            }
        }
    }
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let ready = waiting.iter().position(|step| blocker(step, &waiting).is_none());
        let ready = ready.ok_or_else(|| cycle(&waiting))?;
        ordered.push(waiting.remove(ready));
    }
    Ok(ordered)
}

fn blocker<'a>(step: &Section, waiting: &'a [Section]) -> Option<&'a Section> {
    sources(step).find_map(|(name, _)| waiting.iter().find(|other| other.name == name))
}

/// Every step here is blocked by another, so following the blockers must come round.
fn cycle(waiting: &[Section]) -> Mistake {
    let (mut trail, mut step) = (Vec::new(), &waiting[0]);
    while !trail.contains(&step.name.as_str()) {
        trail.push(step.name.as_str());
        step = blocker(step, waiting).unwrap_or(step);
    }
    let circle: Vec<_> = trail.into_iter().skip_while(|name| *name != step.name).collect();
    let path = circle.join("` reads `");
    Mistake::at(step.line, format_args!("the steps form a circle: `{path}` reads `{}`", step.name))
}
