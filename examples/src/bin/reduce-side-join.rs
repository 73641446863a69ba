//! A reduce-side join: each order, with the name of its customer. Both are JSON Lines.
//!
//! ```text
//! jetmill run target/release/reduce-side-join --input customers --input orders --output joined
//! ```

use std::process::ExitCode;

use jetmill_mapreduce::{Context, Job, Params, Result, Values, map_fn, reduce_fn, serve};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Row {
    Customer { id: u64, name: String },
    Order { customer: u64, item: String },
}

/// A customer's id, then whether the row is an order. So a customer comes before its orders, and those
/// stream past however many there are.
type JoinKey = (u64, bool);

fn tag(row: &Row, cx: &mut Context<JoinKey, Row>) -> Result<()> {
    match row {
        Row::Customer { id, .. } => cx.emit((*id, false), row),
        Row::Order { customer, .. } => cx.emit((*customer, true), row),
    }
}

fn join(_: &JoinKey, rows: &mut Values<JoinKey, Row>, cx: &mut Context<String, String>) -> Result<()> {
    let mut customer = None;
    while let Some(row) = rows.next()? {
        match (row, &customer) {
            (Row::Customer { name, .. }, _) => customer = Some(name.clone()),
            (Row::Order { item, .. }, Some(name)) => cx.emit(name, item)?,
            (Row::Order { .. }, None) => cx.count("join", "orders_without_customer", 1),
        }
    }
    Ok(())
}

fn job(_: &Params) -> Result<Job> {
    Ok(Job::map(map_fn(tag)).group_by_first().reduce(reduce_fn(join)).build())
}

fn main() -> ExitCode {
    serve(job)
}

#[cfg(test)]
mod tests {
    use jetmill_mapreduce::testing::Driver;

    #[test]
    fn orders_meet_their_customers_or_are_counted() {
        let orders = r#"{"customer": 2, "item": "tea"}
                        {"customer": 9, "item": "jam"}
                        {"customer": 1, "item": "ink"}
                        {"customer": 2, "item": "pot"}"#;
        let customers = r#"{"id": 1, "name": "North"}
                           {"id": 2, "name": "South"}
                           {"id": 3, "name": "East"}"#;
        let mut driver = Driver::new();
        let parts = driver.run(super::job, [("1-orders", orders), ("2-customers", customers)]).unwrap();
        assert_eq!(parts, ["North\tink\nSouth\ttea\nSouth\tpot\n".into()]);
        assert_eq!(driver.counter("join", "orders_without_customer"), 1);
    }
}
