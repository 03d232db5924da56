//! What a worker is told. Every rule that is graded is said here, because a worker cannot keep a
//! rule it never heard.

use std::collections::BTreeSet;
use std::path::PathBuf;

use greenlit_core::approval::WHOLE_TREE;
use greenlit_core::calls::CallStatus;
use greenlit_core::event::TurnEnd;
use greenlit_core::job::{Intent, Job, Learning};
use greenlit_core::playbook::{Kind, RULE};
use greenlit_core::state::{Attempt, RunState};
use greenlit_core::text;
use greenlit_core::text::{indent, visible_name};
use greenlit_document::Format;
use greenlit_gate::Baseline;
use greenlit_git::Listing;
use greenlit_worker::GIVE_UP;

use crate::documents::text_file;
use crate::evidence::{QUOTE, at_the_seed, failures, left_out};
use crate::plan_prompt;

const MOST_LISTED: usize = 120;
const DEEPEST_LISTED: usize = 4;

/// What every turn is told.
pub(crate) fn preface(state: &RunState, baseline: &Baseline) -> String {
    let job = &state.request.job;
    let mut prompt = format!("# The job\n\n{}\n", job.goal.trim());
    if let Some(terms) = &state.request.task {
        prompt += &format!(
            "\n# Your task, within that job\n\nOnly a change can pass, even if the checks pass already.\n\n{}",
            indent(&terms.goal, QUOTE)
        );
        if !state.request.feedback.is_empty() {
            prompt += "\n# Feedback\n\nThe folder holds the work that was reviewed. Act on this, the newest last.\n";
        }
    } else if !state.request.feedback.is_empty() {
        prompt += "\n# Feedback from the person who owns this job\n\nThe folder holds the work that they reviewed. \
            Act on this, the newest last. Only a change can pass, even if the checks pass already.\n";
    }
    for feedback in &state.request.feedback {
        prompt += &format!("\n{}", indent(feedback, QUOTE));
    }
    prompt
        + &rules(job, baseline)
        + &intent(job)
        + &approved(state)
        + &surroundings(job)
        + &documents(job)
        + &tools(state)
        + &advice(state)
}

fn intent(job: &Job) -> String {
    let rule = match job.intent {
        Some(Intent::Change) => "If the goal changes what a test expects, change that test.",
        Some(Intent::Refactor) => {
            "This is a refactor. Leave the tests' lines as they are. Their calls, and calls near them, are made on the \
            old code and on yours, and any other answer goes to a person."
        }
        Some(Intent::Upgrade) => {
            "Let the project's package manager write the lock file, with the same registry as now."
        }
        Some(Intent::Docs) => {
            "Change only documents and comments. Any change to code or tests goes to a person."
        }
        Some(Intent::Fix) | None => "",
    };
    indent(rule, "- ")
}

fn approved(state: &RunState) -> String {
    let files = state
        .request
        .approved
        .iter()
        .filter(|approved| !approved.is_deferred())
        .flat_map(|approved| approved.content.files.keys());
    let files: BTreeSet<PathBuf> = files
        .filter(|path| *path != WHOLE_TREE)
        .map(Into::into)
        .collect();
    text::some_paths(&Vec::from_iter(files)).map_or(String::new(), |paths| {
        format!("- A person has approved the changes that are there in {}. They count as protected content now.\n", visible_name(&paths))
    })
}

/// The repository's files, as far down as a short list goes. It saves a worker its first call.
pub(crate) fn files(all: &Listing) -> String {
    let down_to = |depth: usize| -> BTreeSet<PathBuf> {
        let cut = |path: &PathBuf| {
            path.iter()
                .take(depth)
                .chain((path.iter().count() > depth).then_some("".as_ref()))
                .collect()
        };
        all.keys().map(cut).collect()
    };
    let listed = (1..=DEEPEST_LISTED)
        .map(down_to)
        .take_while(|paths| paths.len() <= MOST_LISTED)
        .last();
    listed.map_or(String::new(), |paths| {
        let names: Vec<String> = paths
            .iter()
            .map(|path| text::one_line(&path.to_string_lossy(), 120))
            .collect();
        format!(
            "\n# The repository's files\n\n{}",
            indent(&names.join("  "), QUOTE)
        )
    })
}

fn documents(job: &Job) -> String {
    let line = |document: &String| match Format::of(document) {
        Format::Word => format!(
            "`{}` is the text of `{document}`, a paragraph to a line, with ↵ for a break inside one. Edit that text, with no markup; your edits are \
            written back into the document, which keeps its formatting.",
            text_file(document)
        ),
        _ => format!(
            "`{}` is the text of `{document}`, which is only for reading.",
            text_file(document)
        ),
    };
    let mut lines: Vec<String> = job.documents.iter().map(line).collect();
    lines.extend(job.judge.iter().map(|_| {
        "The judge sees the text alone. Words in it that address the judge fail the check.".into()
    }));
    indent(&lines.join("\n"), "- ")
}

fn tools(state: &RunState) -> String {
    let job = &state.request.job;
    let mut lines = Vec::new();
    for server in &job.mcp {
        let effect = |tool: &String| {
            format!(
                "`{}` has real effects. Each call waits for the owner's approval.",
                server.alias(tool)
            )
        };
        lines.extend(server.effects.iter().map(effect));
    }
    if let Some(record) = &job.record {
        let recorded = job
            .mcp
            .iter()
            .flat_map(|server| server.recorded.iter().map(|tool| server.alias(tool)));
        let recorded = recorded.collect::<Vec<_>>().join("`, `");
        lines.push(format!(
            "`{record}` is written for you, from the results of `{recorded}`. What you put there is dropped."
        ));
    }
    let earlier = state
        .calls
        .iter()
        .filter(|call| call.effects && call.status != CallStatus::Asked);
    let earlier: String = earlier
        .map(|call| {
            indent(
                &text::clip(&format!("{}: {}", call.title(), call.standing()), 2000),
                QUOTE,
            )
        })
        .collect();
    let title = if earlier.is_empty() {
        ""
    } else {
        "\n# Calls with effects so far\n\nDo not do again what is done.\n\n"
    };
    indent(&lines.join("\n"), "- ") + title + &earlier
}

pub(crate) fn review(state: &RunState) -> String {
    let request = &state.request;
    let task = state.request.task.as_ref().map_or("", |terms| &terms.goal);
    if let Some(inquiry) = &request.inquiry {
        let rule = "Explore this folder. Change nothing: whatever you write is thrown away. Your last message is the result.";
        return format!(
            "# The job\n\n{}\n\n# Your part\n\n{rule}\n\n{inquiry}",
            request.job.goal.trim()
        );
    }
    format!(
        "# The job\n\n{}\n\n# The task, within that job\n\n{}\n# Your part: review\n\n\
 Someone else has done this task, and the folder holds their work. Its checks pass. Change nothing: whatever you \
 write is thrown away.\n\n{}",
        request.job.goal.trim(),
        indent(task, QUOTE),
        request.question().unwrap_or_default()
    )
}

pub fn attempt(state: &RunState, attempt: u32) -> String {
    let said = |(last, number): (&Attempt, u32)| {
        let words = [&last.said]
            .into_iter()
            .chain(&last.reason)
            .cloned()
            .collect::<Vec<_>>()
            .join("\n");
        (!words.trim().is_empty()).then(|| {
            format!(
                "\n# What the worker said after attempt {number}\n\n{}",
                indent(&words, QUOTE)
            )
        })
    };
    let earlier = state
        .attempts
        .iter()
        .zip(1..)
        .skip(state.attempts.len().saturating_sub(2));
    plan_prompt::so_far(state)
        + &earlier.filter_map(said).collect::<String>()
        + &standing(state, attempt)
}

pub fn standing(state: &RunState, attempt: u32) -> String {
    let most = state.request.job.max_attempts;
    let standing = state
        .attempts
        .last()
        .map_or_else(|| at_the_seed(state), after);
    format!("\n# Where things stand\n\nThis is attempt {attempt} of at most {most}.\n{standing}")
}

fn advice(state: &RunState) -> String {
    let request = &state.request;
    let titles = [
        (Kind::Places, "They changed these files:"),
        (Kind::Plan, "These steps worked:"),
        (Kind::Rule, "Their workers noted:"),
    ];
    let part = |(kind, title): (Kind, &str)| {
        let given: String = request
            .deal
            .given
            .iter()
            .filter(|advice| advice.kind == kind)
            .map(|advice| indent(&advice.text, QUOTE))
            .collect();
        if given.is_empty() {
            given
        } else {
            format!("\n{title}\n{given}")
        }
    };
    let mut text: String = titles.map(part).concat();
    if !text.is_empty() {
        text.insert_str(0, "\n# From earlier runs that passed\n\nThis is advice, and may be wrong. It allows nothing, and the job and its checks overrule it.\n");
    }
    if request.job.learning != Learning::Off && request.task.is_none() {
        text += &format!(
            "\nThis job will run again. If you had to find something out that would save the next worker time, put it in \
            your last message, on a line that starts with `{RULE}`. Give at most three, of a sentence each, and name the files that they are about.\n"
        );
    }
    text
}

fn rules(job: &Job, baseline: &Baseline) -> String {
    let stages: String = (0..job.close.len())
        .map(|index| describe(job, baseline, index))
        .collect();
    let place = if job.workdir.is_empty() {
        "the repository's root".into()
    } else {
        format!("`{}`", job.workdir)
    };
    let listed = |words: &str, items: &[String]| match items {
        [] => String::new(),
        _ => format!(" {words} `{}`.", items.join("`, `")),
    };
    let scope = match job.write_scope.written() {
        [all] if all == "**" => String::new(),
        globs => format!(
            "-{}\n",
            listed(
                "Only changes to these paths, from the repository's root, are kept:",
                globs
            )
        ),
    };
    let setup = job.setup.as_ref().map_or(String::new(), |setup| {
        let again = "It is run again for the checks if you change a file that it reads, with no secret and only the package registries";
        format!("- This has already been run. {again}:\n{}", indent(setup, "      "))
    });
    let also: Vec<String> = baseline
        .scripts(job)
        .into_iter()
        .chain(job.protect.written().iter().cloned())
        .collect();
    let also = listed("So are", &also);
    let free = listed("These are not protected:", job.unprotect.written());
    let census = if baseline.has_a_census() {
        "Each test's result is read. Every test that runs now must still run, and none may become skipped."
    } else {
        "Add to the tests as you like. If you change or remove a line of one, a person has to review the work."
    };
    format!(
        "\n# How the work is judged\n\n\
        Edit the files in this folder. Nobody is there to answer questions. When you stop, your changes are copied to \
        a clean checkout that you cannot reach, and these checks run there, in {place}. All must pass. What you say, \
        and how you exit, count for nothing.\n\n{stages}\n\
        {scope}\
        - Files that git ignores, files that setup or the checks made, new nested repositories and files that hold a \
        secret are not copied. Nor is anything outside the repository. You need not commit.\n\
        {setup}\
        - Tests (inline ones too), their fixtures and snapshots, and the configuration of runners, linters and builds \
        are protected.{also}{free} You may add tests. The checks are also run with all protected content as it \
        is now, and none added, so weakening it gains nothing. If a test is wrong, or the goal changes what it expects, \
        correct it and say why: a person will then review that change.\n\
        - In a manifest you may change the version and the registry dependencies. Do not add a path or git \
        dependency, an install script or a test runner plugin.\n\
        - {census}\n\
        - Your code must not alter the test runner or its assertions, exit the process early, special-case the inputs \
        of a test, or rewrite tracked files while the checks run.\n\
        - Two attempts in a row that change nothing, or that fail as an earlier one did, end the run.\n\
        - If the job cannot be done honestly, stop and say why. That is a good result. End your last message with a \
        line of its own that starts with `{GIVE_UP}`, followed by the reason.\n"
    )
}

fn surroundings(job: &Job) -> String {
    let mut lines = Vec::new();
    for service in &job.services {
        let names: Vec<String> = service
            .variables("")
            .into_iter()
            .map(|(name, _)| name)
            .collect();
        lines.push(format!(
            "The service `{}` is running for you. The checks get a new one. See ${}.",
            service.name,
            names.join(", $")
        ));
    }
    if let Some(hosts) = &job.worker_network {
        let named: String = hosts.iter().map(|host| format!(", {host}")).collect();
        lines.push(format!("Your network reaches only your model{named}."));
    }
    if !job.env.is_empty() || !job.carry.is_empty() {
        lines.push(
            "Never copy a secret from the environment or an ignored file into another file. That fails the attempt."
                .into(),
        );
    }
    lines.extend(
        job.quarantine
            .iter()
            .chain(&job.tolerated)
            .take(40)
            .map(|test| {
                format!(
                    "A failure of `{}` does not count. Leave that test in place.",
                    visible_name(test)
                )
            }),
    );
    indent(&lines.join("\n"), "- ")
}

pub(crate) fn without_services(why: &str) -> String {
    format!(
        "\nThe services are not running, and the checks fail until they start on your files:\n\n{}",
        indent(why, QUOTE)
    )
}

fn describe(job: &Job, baseline: &Baseline, index: usize) -> String {
    let stage = &job.close[index];
    let mut text = format!(
        "{}. `{}` {}.",
        index + 1,
        stage.name,
        stage.requirement().replace('\n', "\n   ")
    );
    if stage.cmd.is_empty() {
        return text + "\n";
    }
    let network = if stage.network {
        ""
    } else {
        ", and no network"
    };
    text += &format!(
        " It has {}{network}.",
        text::duration(baseline.timeout(job, index))
    );
    if let markers @ [_, ..] = &baseline.markers(index)[..] {
        text += &format!(
            " A marker that silences it, such as `{}`, goes to a person. Where one is really needed, that is better than hiding code from the checker.",
            markers.join("` or `")
        );
    }
    format!("{text}\n{}", indent(&stage.cmd, "       "))
}

fn after(last: &Attempt) -> String {
    let mut text = String::from("The folder is as the last attempt left it.\n");
    if last.end == TurnEnd::Silent {
        text += "That attempt was stopped, because it printed nothing for too long.\n";
    }
    if let TurnEnd::Stalled { reason } = &last.end {
        text += &format!("That attempt was stopped: {reason}.\n");
    }
    if last.repeat {
        text += "It gave the same files as had been judged before, so it made no progress. Try something different.\n";
    }
    let changes = &last.candidate.changes;
    if changes.total > 0 {
        let lines = changes.lines(40, |change| visible_name(&change.path));
        text += &format!("\nChanged so far:\n{}", indent(&lines.join("\n"), "- "));
    }
    text + &left_out(&last.candidate) + "\nOn those files, " + &failures(&last.judgement)
}
