//! The `todo` tool: a session's task list, which is always a forest.
//!
//! It touches no file, and so lives on the host side.

mod render;

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use toolpen_protocol::{
    Object, to_object,
    tools::todo::{Item, Output, Status, Summary},
};

const MAX_ITEMS: usize = 256;
const MAX_CONTENT_CHARS: usize = 4_000;
const MAX_ID_CHARS: usize = 200;
const CUT_MARK: &str = "… [truncated]";
/// The id of an item that was sent without one. Several items may have it.
const NO_ID: &str = "?";

/// What one sent item asks for. `None` leaves a field as it is.
struct Change {
    id: String,
    content: Option<String>,
    status: Option<Status>,
    parent: Option<Option<String>>,
}

/// A task list.
#[derive(Clone, Debug, Default)]
pub struct TodoList {
    items: Vec<Item>,
    revision: u64,
}

impl TodoList {
    /// The list in an earlier result of the `todo` tool, or why there is none.
    pub fn from_result(result: &Value) -> Result<Self, String> {
        let todos = result["todos"]
            .as_array()
            .ok_or("it has no `todos` list; send a result of the todo tool")?;
        let items = clean(merged(Vec::new(), changes(todos, false)?));
        Ok(Self { items, revision: result["revision"].as_u64().unwrap_or_default() })
    }

    /// Runs the tool. A call that fails changes nothing.
    pub(crate) fn call(&mut self, arguments: &Object) -> Result<(Object, Option<String>), String> {
        let mut warning = None;
        if let Some(todos) = arguments.get("todos").and_then(Value::as_array) {
            let merge = arguments.get("merge") == Some(&Value::Bool(true));
            let base = if merge { self.items.clone() } else { Vec::new() };
            let items = merged(base, changes(todos, merge)?);
            if items.len() > MAX_ITEMS {
                warning = Some(format!("only the first {MAX_ITEMS} items are kept"));
            } else if items.iter().any(|item| item.id == NO_ID) {
                warning = Some("give every item an `id`, or it cannot be updated".to_owned());
            }
            let items = start_with_active(clean(items));
            self.revision = self.revision.saturating_add(u64::from(items != self.items));
            self.items = items;
        }
        let [pending, in_progress, completed, cancelled] = Status::ALL.map(|it| self.count(it));
        let summary =
            Summary { total: self.items.len(), pending, in_progress, completed, cancelled };
        let output = Output { todos: self.items.clone(), revision: self.revision, summary };
        Ok((to_object(output), warning))
    }

    fn count(&self, status: Status) -> usize {
        self.items.iter().filter(|item| item.status == status).count()
    }
}

/// Of two items with one id, the last wins, at its own place.
fn changes(todos: &[Value], merge: bool) -> Result<Vec<Change>, String> {
    let read = |(index, sent): (usize, &Value)| {
        let fault =
            |problem: &str| format!("todo: item {} {problem}; nothing was changed", index + 1);
        if merge && !sent.is_object() {
            return Err(fault("is not an object: send {\"id\", \"content\", \"status\"}"));
        }
        let id = text(&sent["id"]);
        if merge && id.is_none() {
            return Err(fault("has no `id`, which a merge goes by"));
        }
        if id.as_ref().is_some_and(|id| id.chars().count() > MAX_ID_CHARS) {
            return Err(fault(&format!("has an `id` of over {MAX_ID_CHARS} characters")));
        }
        Ok(Change {
            id: id.unwrap_or_else(|| NO_ID.to_owned()),
            content: if sent.is_object() {
                text(&sent["content"]).map(cut)
            } else {
                Some("(invalid item)".to_owned())
            },
            status: text(&sent["status"]).and_then(|status| Status::parse(&status)),
            parent: sent.get("parent").map(text),
        })
    };
    let mut changes = todos.iter().enumerate().map(read).collect::<Result<Vec<_>, _>>()?;
    let mut seen = HashSet::new();
    changes.reverse();
    changes.retain(|change| change.id == NO_ID || seen.insert(change.id.clone()));
    changes.reverse();
    Ok(changes)
}

fn text(value: &Value) -> Option<String> {
    let text = match value {
        Value::Null => return None,
        Value::String(text) => text.trim().to_owned(),
        other => other.to_string(),
    };
    Some(text).filter(|text| !text.is_empty())
}

fn cut(content: String) -> String {
    if content.chars().count() <= MAX_CONTENT_CHARS {
        return content;
    }
    content
        .chars()
        .take(MAX_CONTENT_CHARS - CUT_MARK.chars().count())
        .chain(CUT_MARK.chars())
        .collect()
}

fn merged(mut items: Vec<Item>, changes: Vec<Change>) -> Vec<Item> {
    let known = items.len();
    for Change { id, content, status, parent } in changes {
        let place = items[..known].iter().position(|item| item.id == id).unwrap_or_else(|| {
            let content = "(no description)".to_owned();
            items.push(Item { id, content, status: Status::default(), parent: None });
            items.len() - 1
        });
        let item = &mut items[place];
        item.content = content.unwrap_or_else(|| item.content.clone());
        item.status = status.unwrap_or(item.status);
        item.parent = parent.unwrap_or_else(|| item.parent.take());
    }
    items
}

/// Caps the list, and detaches each item whose parent is unknown or leads round in a circle.
fn clean(mut items: Vec<Item>) -> Vec<Item> {
    items.truncate(MAX_ITEMS);
    let named = items.iter().enumerate().filter(|(_, item)| item.id != NO_ID);
    let places: HashMap<_, _> = named.map(|(place, item)| (item.id.clone(), place)).collect();
    let parent_of = |item: &Item| places.get(item.parent.as_ref()?).copied();
    for item in &mut items {
        if parent_of(item).is_none() || item.parent.as_ref() == Some(&item.id) {
            item.parent = None;
        }
    }
    for place in 0..items.len() {
        let mut ancestors = std::iter::successors(Some(place), |below| parent_of(&items[*below]));
        if ancestors.nth(items.len()).is_some() {
            items[place].parent = None;
        }
    }
    items
}

/// In a flat list, the task under way goes ahead of those that wait. A nested list keeps its order.
fn start_with_active(mut items: Vec<Item>) -> Vec<Item> {
    let first = |status| items.iter().position(|item| item.status == status);
    if let (Some(waiting), Some(active)) = (first(Status::Pending), first(Status::InProgress))
        && waiting < active
        && items.iter().all(|item| item.parent.is_none())
    {
        items[waiting..=active].rotate_right(1);
    }
    items
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn sent_item() -> impl Strategy<Value = Value> {
        let id = || {
            prop_oneof![
                "[a-f? ]?".prop_map(Value::from),
                (0..3).prop_map(Value::from),
                Just(Value::Null)
            ]
        };
        let object = (id(), id(), "pending|in_progress|completed|x").prop_map(
            |(id, parent, status)| json!({ "id": id, "parent": parent, "status": status }),
        );
        prop_oneof![20 => object, 1 => id()]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_input_becomes_a_forest(
            calls in prop::collection::vec((prop::collection::vec(sent_item(), 0..8), any::<bool>()), 1..6),
        ) {
            let mut list = TodoList::default();
            for (todos, merge) in calls {
                let before = list.items.clone();
                match list.call(json!({ "todos": todos, "merge": merge }).as_object().unwrap()) {
                    Ok((result, _)) => prop_assert_eq!(&TodoList::from_result(&result.into()).unwrap().items, &list.items),
                    Err(_) => prop_assert_eq!(&before, &list.items),
                }
                // A walk down from the roots meets every item once only if there is no circle or orphan.
                prop_assert_eq!(list.depth_first().len(), list.items.len());
            }
        }
    }
}
