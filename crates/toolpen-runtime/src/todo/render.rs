//! A task list as text: for a model after compression, for a terminal, and for an editor.

use toolpen_policy::text::printable;
use toolpen_protocol::tools::todo::{Item, Status};

use super::TodoList;

const REINJECTION_HEADING: &str =
    "[Your active task list was preserved across context compression]";
/// Deeper Markdown lists turn into code blocks in some editors.
const MAX_EDITOR_DEPTH: usize = 4;

impl TodoList {
    /// The user message that carries the open tasks over a compression, if there are any.
    /// A finished task stays while any task below it is open.
    pub(crate) fn reinjection(&self) -> Option<String> {
        let rows = self.depth_first();
        let mut lines = vec![REINJECTION_HEADING.to_owned()];
        for (place, (depth, item)) in rows.iter().enumerate() {
            let below = rows[place + 1..].iter().take_while(|(deeper, _)| deeper > depth);
            if is_open(item) || below.into_iter().any(|(_, item)| is_open(item)) {
                let (id, content) = (one_line(&item.id), one_line(&item.content));
                let (indent, mark, status) = ("  ".repeat(*depth), mark(item), item.status.name());
                lines.push(format!("{indent}- {mark} {id}. {content} ({status})"));
            }
        }
        (lines.len() > 1).then(|| lines.join("\n"))
    }

    /// A tree for a terminal.
    pub fn tree(&self) -> String {
        let rows = self.depth_first();
        let mut lines = Vec::new();
        for (place, (depth, item)) in rows.iter().enumerate() {
            let goes_on = |level| {
                let mut later = rows[place + 1..].iter().map(|(depth, _)| *depth);
                later.find(|depth| *depth <= level) == Some(level)
            };
            let branch = |level| match (level == *depth, goes_on(level)) {
                (true, true) => "├─ ",
                (true, false) => "└─ ",
                (false, true) => "│  ",
                (false, false) => "   ",
            };
            let branches: String = (1..=*depth).map(branch).collect();
            lines.push(format!("{branches}{} {}", mark(item), one_line(&item.content)));
        }
        lines.join("\n")
    }

    /// Markdown for an editor, in the list's own order, indented to four levels at most.
    pub fn markdown(&self) -> String {
        let mut lines = vec!["**Todo list**".to_owned(), String::new()];
        for item in &self.items {
            let parent =
                |item: &Item| self.items.iter().find(|it| Some(&it.id) == item.parent.as_ref());
            let ancestors = std::iter::successors(parent(item), |above| parent(above));
            let indent = "  ".repeat(ancestors.take(MAX_EDITOR_DEPTH).count());
            let icon = ["⏳", "🔄", "✅", "✗"][item.status as usize];
            // So that a task's text makes no link, image or HTML.
            let content = one_line(&item.content)
                .replace('\\', "\\\\")
                .replace('<', "\\<")
                .replace('[', "\\[");
            lines.push(format!("{indent}- {icon} {content}"));
        }
        let [pending, active, done, cancelled] = Status::ALL.map(|status| self.count(status));
        lines.push(format!(
            "\n**Progress:** {done} completed, {active} in progress, {pending} pending, {cancelled} cancelled"
        ));
        lines.join("\n")
    }

    /// Each item after its parent, with its depth.
    pub(super) fn depth_first(&self) -> Vec<(usize, &Item)> {
        let children = |parent: Option<&str>, depth| -> Vec<_> {
            let items = self.items.iter().rev().filter(|item| item.parent.as_deref() == parent);
            items.map(|item| (depth, item)).collect()
        };
        let (mut rows, mut pending) = (Vec::new(), children(None, 0));
        while let Some((depth, item)) = pending.pop() {
            rows.push((depth, item));
            pending.extend(children(Some(&item.id), depth + 1));
        }
        rows
    }
}

fn is_open(item: &Item) -> bool {
    matches!(item.status, Status::Pending | Status::InProgress)
}

fn mark(item: &Item) -> &'static str {
    ["[ ]", "[>]", "[x]", "[~]"][item.status as usize]
}

/// One task is one line, and cannot pass for another.
fn one_line(text: &str) -> String {
    printable(&text.lines().collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_tree_shows_branches_and_obeys_no_escape_code() {
        let todos = [("a", ""), ("d", "a"), ("b", ""), ("c\x1b", "d"), ("e", "a")]
            .map(|(id, parent)| json!({ "id": id, "content": id, "parent": parent }));
        let list = TodoList::from_result(&json!({ "todos": todos })).unwrap();
        assert_eq!(list.tree(), "[ ] a\n├─ [ ] d\n│  └─ [ ] c\\u{1b}\n└─ [ ] e\n[ ] b");
    }
}
