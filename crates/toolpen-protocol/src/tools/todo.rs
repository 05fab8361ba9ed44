//! The arguments and results of `todo`.

use schemars::JsonSchema;
use serde::Serialize;

pub const NAME: &str = "todo";
pub(super) const DESCRIPTION: &str = "Read or write your task list. Send no arguments to read it. \
    `todos` replaces the list, or with `merge` updates items by id and adds new ones.";

/// It gives the schema. What models really send is read more leniently.
#[derive(JsonSchema)]
pub struct Args {
    pub todos: Option<Vec<SentItem>>,
    pub merge: Option<bool>,
}

#[derive(JsonSchema)]
pub struct SentItem {
    pub id: String,
    pub content: Option<String>,
    pub status: Option<Status>,
    /// The id of the task that this is a step of; empty to detach it.
    pub parent: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Pending,
    InProgress,
    Completed,
    Cancelled,
}

impl Status {
    pub const ALL: [Self; 4] = [Self::Pending, Self::InProgress, Self::Completed, Self::Cancelled];

    pub fn name(self) -> &'static str {
        ["pending", "in_progress", "completed", "cancelled"][self as usize]
    }

    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_lowercase().replace([' ', '-'], "_").replace("canceled", "cancelled");
        Self::ALL.into_iter().find(|status| status.name() == text)
    }
}

#[derive(Clone, Debug, JsonSchema, PartialEq, Serialize)]
pub struct Item {
    pub id: String,
    pub content: String,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
}

#[derive(JsonSchema, Serialize)]
pub struct Output {
    pub todos: Vec<Item>,
    pub revision: u64,
    pub summary: Summary,
}

/// How many items have each status.
#[derive(JsonSchema, Serialize)]
pub struct Summary {
    pub total: usize,
    pub pending: usize,
    pub in_progress: usize,
    pub completed: usize,
    pub cancelled: usize,
}
