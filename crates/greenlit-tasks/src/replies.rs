//! Answering on a pull request what was asked there, and on the issue that started a task.

use greenlit_core::task::{Owed, Task};

use crate::locked::LockedTask;
use crate::markdown::words;

/// One with a thread of its own is answered there, and the others together.
fn answer(locked: &mut LockedTask<'_>, owed: Vec<Owed>, body: &str) {
    let turn = locked.task.history.len();
    let (threads, others): (Vec<Owed>, Vec<Owed>) =
        owed.into_iter().partition(|one| one.place.is_some());
    for Owed { id, place, .. } in threads {
        locked.post_reply(
            format!("{id} {turn}"),
            place.map(|place| (id, place)),
            body.to_owned(),
        );
    }
    if let Some(first) = others.first() {
        let mut about: Vec<String> = others.iter().map(|one| words(&one.about, 300)).collect();
        about.dedup();
        locked.post_reply(
            format!("{} {turn}", first.id),
            None,
            format!("On {}:\n\n{body}", about.join(", and ")),
        );
    }
}

/// For work that has just been submitted. What the worker has not been told yet is still owed.
pub fn after_the_work(locked: &mut LockedTask<'_>, is_new: bool) {
    let progress = &mut locked.task.progress;
    let done: Vec<Owed> = progress
        .owed
        .extract_if(.., |one| {
            !one.is_question && !progress.feedback.contains(&one.words)
        })
        .collect();
    let task = &locked.task;
    let verdict = match task.is_provisional() {
        true => "It passes the gate, but for the changes to tests that wait for a review.",
        false => "The gate has passed it.",
    };
    let said = task
        .notes
        .last()
        .map_or(String::new(), |note| words(&note.text, 2000));
    let commit = task.pushed.as_ref().map_or("", |commit| commit.as_str());
    let body = match is_new {
        true => format!("Pushed {commit}. {verdict}\n\n{said}"),
        false => format!("**Nothing was changed.**\n\n{said}"),
    };
    answer(locked, done, &body);
}

pub fn to_a_question(locked: &mut LockedTask<'_>, question: Owed, said: &str) {
    answer(
        locked,
        vec![question],
        &format!(
            "{}\n\n_This is the worker's answer, and no evidence. Nothing was changed._",
            words(said, 8000)
        ),
    );
}

fn cannot(task: &Task, why: &str) -> String {
    format!(
        "{}\n\nTask `{}` waits for its owner.",
        words(why, 2000),
        task.id
    )
}

/// For a task that can go no further without its owner.
pub fn after_a_stop(locked: &mut LockedTask<'_>, why: &str) {
    let owed = std::mem::take(&mut locked.task.owed);
    let body = cannot(&locked.task, why);
    answer(locked, owed, &format!("**Not done.** {body}"));
    if let (Some(number), false) = (locked.task.issue, locked.has_pull()) {
        locked.post_on_issue(
            number,
            format!("**greenlit has no pull request for this.** {body}"),
        );
    }
}

pub fn after_a_refused_merge(locked: &mut LockedTask<'_>, why: &str) {
    let body = format!("**Not merged.** {}", cannot(&locked.task, why));
    locked.post_reply(format!("merge {}", jiff::Timestamp::now()), None, body);
}
