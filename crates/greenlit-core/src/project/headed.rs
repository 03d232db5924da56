//! Plans that give each task a heading, with boxes for its steps. Such a task is one item, and follows the one before it.

use std::sync::LazyLock;

use regex::Regex;

use super::lines::{Form, Line, pattern};

static TASK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)^task\s*(#?\d+(?:\.\d+)*[a-z]?\b\s*[:.)–—-]?|[a-z]?\d*\s*:)\s*")
});

pub const STRAY_BOX: &str = "this plan has a heading for each task, and this box is under none; put it under a heading such as `### Task 3: What to do`, or quote it with `> `";

/// The heading's level, and the task's words.
pub fn task_in(line: &Line) -> Option<(usize, &str)> {
    let (Form::Heading(level), 0) = (line.form, line.depth) else {
        return None;
    };
    let words = line.text[TASK.find(&line.text)?.end()..].trim();
    Some((
        level,
        if words.is_empty() {
            line.text.trim()
        } else {
            words
        },
    ))
}

/// The task whose lines are being read.
pub struct Open {
    pub level: usize,
    has_an_open_box: bool,
}

impl Open {
    pub fn new(level: usize) -> Self {
        Self {
            level,
            has_an_open_box: false,
        }
    }

    /// Takes one of its boxes, and says whether all so far are ticked.
    pub fn is_done_with(&mut self, is_ticked: bool) -> bool {
        self.has_an_open_box |= !is_ticked;
        !self.has_an_open_box
    }
}
