//! The interview as a chat. It lives in this process, and only its answers outlast that.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use greenlit_author::connect;
use greenlit_author::interview::conversation::{News, Person, Question};
use greenlit_author::interview::flow;
use greenlit_author::interview::state::Preset;
use greenlit_author::interview::unfinished::Unfinished;
use greenlit_core::cost::Cost;
use greenlit_core::event::Entry;
use greenlit_core::ids::{Digest, JobName};
use greenlit_core::interview::Topic;
use greenlit_core::job::Job;
use greenlit_core::money::Usd;
use greenlit_core::record::StageRecord;
use greenlit_core::secrets::Secrets;
use greenlit_core::state::RunState;
use greenlit_core::words;
use greenlit_fs::files;
use greenlit_runs::{Controls, places, signing, workers};
use greenlit_store::repositories;
use greenlit_trust::JobFile;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::home::Folder;
use super::jobs::GrantView;
use super::{Nothing, Place};
use crate::panel::call::Call;
use crate::panel::problem::{Problem, Result};
use crate::panel::route::Route;
use crate::panel::{App, lock};

/// A new one ends the oldest.
const MOST_CHATS: usize = 16;
const MOST_MESSAGES: usize = 1000;
const PATIENCE: Duration = Duration::from_hours(24);
const COMPOSERS_BUDGET: f64 = 1.0;
const GOING_ON: &str =
    "This goes on with the answers that you gave before. Discard it to start afresh.";

/// Oldest first.
pub type Chats = Mutex<Vec<Arc<Session>>>;

pub fn routes() -> Vec<Route> {
    vec![
        Route::post(
            "/interviews",
            "Begin an interview about a job for a folder",
            begin,
        ),
        Route::get(
            "/interviews/{interview}",
            "An interview so far, and the job as it takes shape",
            async |call: &Call, _: Nothing| Ok(named(call)?.view()),
        ),
        Route::change(
            "/interviews/{interview}/answer",
            "Answer the question that is open",
            answer,
        ),
        Route::change(
            "/interviews/{interview}/sign",
            "Save the job and sign it. `If-Match` cannot be `*`",
            sign,
        ),
        Route::change("/interviews/{interview}/end", "Break an interview off", end),
    ]
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Phase {
    Working,
    Asking,
    Ready,
    Signed,
    Failed,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum MessageKind {
    Question,
    Answer,
    News,
    Refusal,
}

#[derive(Clone, Serialize, JsonSchema)]
struct Message {
    kind: MessageKind,
    text: String,
    /// Commands or a rubric, to be shown exactly.
    code: Option<String>,
    /// What the person can do about a refusal.
    options: Vec<String>,
}

#[derive(Clone, Serialize, JsonSchema)]
struct DraftStage {
    name: String,
    cmd: String,
    requirement: String,
    /// On the untouched files.
    measured: Option<StageRecord>,
}

#[derive(Clone, Serialize, JsonSchema)]
#[schemars(rename = "Interview")]
struct Chat {
    id: String,
    version: String,
    place: Place,
    phase: Phase,
    doing: Option<String>,
    messages: Vec<Message>,
    question: Option<Question>,
    answers: BTreeMap<Topic, String>,
    stages: Vec<DraftStage>,
    job: Option<JobName>,
    /// Commented TOML.
    text: Option<String>,
    terms: Option<GrantView>,
    notes: Vec<String>,
    /// Of drafting.
    cost: Option<Cost>,
}

pub struct Session {
    id: String,
    root: std::path::PathBuf,
    halt: CancellationToken,
    unfinished: Unfinished,
    /// With the count of its changes.
    chat: Mutex<(Chat, u64)>,
    answer: Mutex<Option<oneshot::Sender<String>>>,
}

impl Chat {
    fn say(&mut self, kind: MessageKind, text: &str, code: Option<String>, options: &[String]) {
        self.messages
            .drain(..self.messages.len().saturating_sub(MOST_MESSAGES));
        self.messages.push(Message {
            kind,
            text: text.into(),
            code,
            options: options.into(),
        });
    }

    fn draft(&mut self, job: &Job) {
        let stage = |stage: &greenlit_core::job::Stage| DraftStage {
            name: stage.name.clone(),
            cmd: stage.cmd.clone(),
            requirement: stage.requirement(),
            measured: None,
        };
        self.job = Some(job.name.clone());
        self.stages = job.close.iter().map(stage).collect();
    }

    fn measured(&mut self, records: &[StageRecord]) {
        self.stages
            .iter_mut()
            .zip(records)
            .for_each(|(stage, record)| stage.measured = Some(record.clone()));
    }
}

impl Session {
    fn view(&self) -> Chat {
        lock(&self.chat).0.clone()
    }

    fn change(&self, app: &App, change: impl FnOnce(&mut Chat)) {
        let (chat, changes) = &mut *lock(&self.chat);
        change(chat);
        *changes += 1;
        chat.version = changes.to_string();
        app.changed();
    }
}

struct Visitor<'a>(&'a Session, &'a App);

#[async_trait]
impl Person for Visitor<'_> {
    fn is_present(&self) -> bool {
        true
    }

    async fn answer(&self, question: &Question) -> Option<String> {
        let Self(session, app) = self;
        let (send, typed) = oneshot::channel();
        session.change(app, |chat| {
            *lock(&session.answer) = Some(send);
            chat.say(MessageKind::Question, question.text, None, &[]);
            chat.phase = Phase::Asking;
            chat.question = Some(question.clone());
            chat.doing = None;
        });
        session
            .halt
            .run_until_cancelled(tokio::time::timeout(PATIENCE, typed))
            .await?
            .ok()?
            .ok()
    }

    fn hear(&self, news: News<'_>) {
        self.0.change(self.1, |chat| match news {
            News::Said(words) => chat.say(MessageKind::News, words, None, &[]),
            News::Commands(lines) => {
                let lines = lines
                    .iter()
                    .map(|line| format!("$ {}\n", greenlit_core::text::visible_name(line)))
                    .collect();
                chat.say(
                    MessageKind::News,
                    "You did not give these commands. They would run in a sandbox:",
                    Some(lines),
                    &[],
                );
            }
            News::Answered(topic, answer) => {
                chat.answers.insert(topic, answer.into());
                if let Err(error) = self.0.unfinished.keep(&chat.answers) {
                    chat.say(
                        MessageKind::News,
                        &format!("That answer would not outlast a restart: {error}"),
                        None,
                        &[],
                    );
                }
            }
            News::Drafted(job) => chat.draft(job),
            News::Measured(judgement) => chat.measured(&judgement.stages),
            News::Rubric(rubric) => chat.say(
                MessageKind::News,
                "This is the rubric:",
                Some(rubric.into()),
                &[],
            ),
            News::Refused(refusal) => {
                chat.say(MessageKind::Refusal, &refusal.what, None, &refusal.options)
            }
        });
    }
}

fn named(call: &Call) -> Result<Arc<Session>> {
    let id = call.param::<String>("interview")?;
    lock(&call.app.chats)
        .iter()
        .find(|session| session.id == id)
        .cloned()
        .ok_or_else(|| Problem::missing("interview"))
}

fn open(call: &Call, root: &Path, unfinished: Unfinished) -> Result<Arc<Session>> {
    let id = Digest::of(greenlit_fs::random::<16>()?).short().to_owned();
    let chat = Chat {
        id: id.clone(),
        version: "0".into(),
        place: Place::of(root),
        phase: Phase::Working,
        doing: None,
        messages: Vec::new(),
        question: None,
        answers: BTreeMap::new(),
        stages: Vec::new(),
        job: None,
        text: None,
        terms: None,
        notes: Vec::new(),
        cost: None,
    };
    let session = Arc::new(Session {
        id,
        root: root.into(),
        halt: call.app.halt.child_token(),
        unfinished,
        chat: Mutex::new((chat, 0)),
        answer: Mutex::default(),
    });
    let mut chats = lock(&call.app.chats);
    if chats.len() >= MOST_CHATS {
        chats.remove(0).halt.cancel();
    }
    chats.push(session.clone());
    Ok(session)
}

async fn begin(call: &Call, folder: Folder) -> Result<Chat> {
    let app = &*call.app;
    let profile = call.profile();
    let _permit = call.lasting()?;
    let (dir, root) = folder.pick(call).await?;
    let unfinished = Unfinished::of(&profile.home, &dir);
    let is_open = lock(&app.chats)
        .iter()
        .any(|other| other.unfinished == unfinished);
    let earlier = if is_open { None } else { unfinished.answers()? };
    let is_going_on = earlier.is_some();
    let preset = Preset {
        answers: earlier.unwrap_or_default(),
        wishes: connect::wishes(&workers::stored_model(&profile.home)?)?,
        budget: Usd::from_dollars(COMPOSERS_BUDGET).unwrap_or_default(),
        runs_any_command: false,
    };
    let session = open(call, &root, unfinished)?;
    if is_going_on {
        session.change(app, |chat| chat.say(MessageKind::News, GOING_ON, None, &[]));
    }
    call.answer_now(session.view());
    let observer = |entry: &Entry, state: &RunState| {
        words::doing(&entry.event, state)
            .into_iter()
            .for_each(|doing| session.change(app, |chat| chat.doing = Some(doing)));
    };
    let controls = Controls {
        observer: &observer,
        halt: &session.halt,
        backend: app.backend,
    };
    let written = async {
        let written = flow::conduct(
            profile.as_owner()?,
            &dir,
            &preset,
            &Visitor(&session, app),
            controls,
        )
        .await?;
        let file = JobFile {
            path: root.clone(),
            job: written.job.clone(),
            hidden: Default::default(),
        };
        Ok::<_, Problem>((
            GrantView::of(profile, &repositories::open(profile, &root).await?, &file).await?,
            written,
        ))
    };
    let written = written.await;
    session.change(app, |chat| {
        chat.question = None;
        chat.doing = None;
        match written {
            Ok((terms, written)) => {
                chat.draft(&written.job);
                chat.measured(&written.at_seed.stages);
                chat.say(
                    MessageKind::News,
                    "The job is ready. Read it, and sign it if it is right.",
                    None,
                    &[],
                );
                chat.phase = Phase::Ready;
                chat.terms = Some(terms);
                chat.text = Some(written.text);
                chat.notes = written.notes;
                chat.cost = Some(written.spend.into());
            }
            Err(problem) => {
                chat.say(MessageKind::Refusal, &problem.words(), None, &[]);
                chat.phase = Phase::Failed;
            }
        }
    });
    Ok(session.view())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Answer {
    /// Empty for the question's default.
    text: String,
}

async fn answer(call: &Call, Answer { text }: Answer) -> Result<Chat> {
    let session = named(call)?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    call.expect(&session.view().version)?;
    let send = lock(&session.answer)
        .take()
        .filter(|send| !send.is_closed());
    let send =
        send.ok_or_else(|| Problem::refused("no question is open", "wait for the next one"))?;
    session.change(&call.app, |chat| {
        let default = chat
            .question
            .take()
            .and_then(|question| question.default)
            .filter(|_| text.trim().is_empty());
        let shown = greenlit_core::text::clip(
            &Secrets::default().redact(default.as_ref().unwrap_or(&text)),
            4000,
        );
        chat.say(MessageKind::Answer, &shown, None, &[]);
        chat.phase = Phase::Working;
    });
    _ = send.send(text);
    Ok(session.view())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Saving {
    /// A new .toml file, from the checkout's root. With none, the job is kept in the state folder.
    file: Option<String>,
}

async fn sign(call: &Call, Saving { file }: Saving) -> Result<Chat> {
    let session = named(call)?;
    let profile = call.profile();
    let chat = session.view();
    call.expect_exactly(&chat.version)?;
    let text = chat.text.filter(|_| chat.phase == Phase::Ready);
    let text = text.ok_or_else(|| {
        Problem::refused("no job waits for a signature", "answer the questions first")
    })?;
    let repo = repositories::open(profile, &session.root).await?;
    let job = Job::parse(text.as_bytes()).map_err(Problem::bad)?;
    let named = file
        .filter(|file| !file.trim().is_empty())
        .map(|file| call.path(&file, &session.root))
        .transpose()?;
    if named.as_ref().is_some_and(|path| {
        !path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
    }) {
        return Err(Problem::bad(
            "the job is written as TOML, so its file's name must end with .toml",
        ));
    }
    signing::calibrate(profile.as_owner()?, &repo, &job, call.controls()).await?;
    let path = named
        .clone()
        .unwrap_or_else(|| places::usual_file(&profile.home, &repo, &job));
    if named.is_none() && !path.exists() {
        files::write_whole(&path, text.as_bytes())?;
    } else if !std::fs::read(&path)
        .is_ok_and(|old| Job::parse(&old).is_ok_and(|old| old.hash() == job.hash()))
    {
        let written =
            std::fs::File::create_new(&path).and_then(|mut new| new.write_all(text.as_bytes()));
        written.map_err(|error| {
            Problem::refused(
                format!("{} cannot be made: {error}", path.display()),
                "name another file",
            )
        })?;
    }
    // What was shown is what is signed, whatever has become of the file.
    signing::sign(
        profile.as_owner()?,
        &repo,
        &JobFile {
            path,
            job,
            hidden: Default::default(),
        },
        None,
    )
    .await?;
    session.change(&call.app, |chat| chat.phase = Phase::Signed);
    session.unfinished.forget()?;
    Ok(session.view())
}

async fn end(call: &Call, _: Nothing) -> Result<Nothing> {
    let session = named(call)?;
    call.expect(&session.view().version)?;
    session.halt.cancel();
    lock(&call.app.chats).retain(|other| other.id != session.id);
    session.unfinished.forget()?;
    Ok(Nothing {})
}
