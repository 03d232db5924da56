//! Carrying out the calls of one reply.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use genai::chat::ToolCall;
use greenlit_core::ids::Digest;
use greenlit_core::resources::Excess;
use greenlit_core::text;
use greenlit_core::verbs::{self, Verb, Verbs};
use greenlit_sandbox::{End, Flow, Launch};

use super::catalogue::{self, Arguments};
use super::verbs::{Answer, FileVerbs};
use crate::{Progress, Turn};

const MOST_CALLS: usize = 32;
const LONGEST_ANSWER: usize = 30_000;
const USUAL_SECONDS: usize = 120;
/// Of a command's output, this much of the start and of the end is kept.
const OUTPUT_KEPT: usize = 1 << 20;

pub struct Round<'a> {
    pub turn: &'a Turn<'a>,
    pub file_verbs: &'a Arc<FileVerbs>,
    /// What the job grants, which may be more than this turn has.
    pub signed: &'a Verbs,
    /// How many bytes of answers the context has room for.
    pub room: usize,
    /// Set once a command has taken too much disk. Its files are still there, so the turn must end.
    pub overflow: &'a OnceLock<Excess>,
}

fn changes_something(call: &ToolCall) -> bool {
    Verb::named(&call.fn_name).is_none_or(|verb| {
        verb.writes() || matches!(verb, Verb::Stash | Verb::Remember | Verb::Forget)
    })
}

impl Round<'_> {
    /// Neighbours that only read go together. Any other call waits for those before it, and holds
    /// up those after.
    pub async fn answers(&self, calls: &[ToolCall]) -> Vec<Answer> {
        let (calls, surplus) = calls.split_at(calls.len().min(MOST_CALLS));
        let room = (self.room / calls.len().max(1)).clamp(400, LONGEST_ANSWER);
        let mut answers = Vec::new();
        for together in
            calls.chunk_by(|one, next| !changes_something(one) && !changes_something(next))
        {
            answers.extend(
                futures::future::join_all(together.iter().map(|call| self.answer(call, room)))
                    .await,
            );
        }
        answers.extend(
            surplus
                .iter()
                .map(|_| Err(format!("a reply can make at most {MOST_CALLS} calls"))),
        );
        answers
    }

    async fn answer(&self, call: &ToolCall, room: usize) -> Answer {
        let title = catalogue::title(&call.fn_name, &call.fn_arguments);
        let secrets = &self.file_verbs.secrets;
        (self.turn.progress)(Progress::Text(title));
        let answer = self
            .perform(call, room)
            .await
            .map_err(|why| text::clip(&secrets.redact_values(&why), 1000));
        let answer = answer
            .inspect_err(|why| (self.turn.progress)(Progress::Text(format!("refused: {why}"))))?;
        Ok(self.fit(secrets.redact_values(&answer), room))
    }

    async fn perform(&self, call: &ToolCall, room: usize) -> Answer {
        let offers = self
            .turn
            .toolbox
            .map(|toolbox| toolbox.offers())
            .unwrap_or_default();
        if let Some(toolbox) = self
            .turn
            .toolbox
            .filter(|_| offers.iter().any(|offer| offer.name == call.fn_name))
        {
            return toolbox
                .call(&call.fn_name, &call.fn_arguments, self.turn.cancel)
                .await;
        }
        let granted = &self.file_verbs.brief.verbs;
        let verb = Verb::named(&call.fn_name);
        let Some(verb) = verb.filter(|verb| granted.contains(verb)) else {
            verb.filter(|verb| !self.signed.contains(verb))
                .into_iter()
                .for_each(|verb| (self.turn.progress)(Progress::Wanted(verb)));
            return Err(format!(
                "`{}` is not granted; you have: {}{}",
                text::clip(&call.fn_name, 60),
                verbs::list(granted),
                offers
                    .iter()
                    .map(|offer| format!(", {}", offer.name))
                    .collect::<String>()
            ));
        };
        let arguments = Arguments::check(verb, &call.fn_arguments)?;
        let file_verbs = self.file_verbs.clone();
        match verb {
            _ if self.turn.cancel.is_cancelled() || self.overflow.get().is_some() => {
                Err("the turn is over".into())
            }
            Verb::Run => self.run(&arguments).await,
            _ => tokio::task::spawn_blocking(move || file_verbs.act(verb, &arguments, room))
                .await
                .map_err(|error| error.to_string())?,
        }
    }

    async fn run(&self, arguments: &Arguments) -> Answer {
        let turn = self.turn;
        let seconds = arguments.number("seconds").unwrap_or(USUAL_SECONDS).max(1);
        let timeout = Duration::from_secs(seconds as u64).min(turn.launch.silence);
        let launch = Launch {
            timeout,
            stdin: Vec::new(),
            log: None,
            ..turn.launch.shell(arguments.text("command"))
        };
        let mut head = String::new();
        let mut tail = VecDeque::new();
        let mut tail_bytes = 0;
        let mut cut = 0;
        let mut on_line = |_, line: &[u8]| {
            let line = text::plain(&String::from_utf8_lossy(line));
            if head.len() < OUTPUT_KEPT {
                head += &line;
            } else {
                tail_bytes += line.len();
                tail.push_back(line);
            }
            while tail_bytes > OUTPUT_KEPT {
                tail_bytes -= tail.pop_front().map_or(0, |line| line.len());
                cut += 1;
            }
            Flow::Continue
        };
        let finished = turn.sandbox.run(&launch, turn.cancel, &mut on_line).await;
        self.file_verbs.is_indexed.store(false, Ordering::Release);
        let end = match finished.map_err(|error| error.to_string())?.end {
            End::Exited(status) => format!("exit {status}"),
            End::Signalled(signal) => format!("killed by signal {signal}"),
            End::Exceeded(excess) => {
                if excess.is_of_disk() {
                    self.overflow.get_or_init(|| excess);
                }
                "killed".into()
            }
            _ => format!("stopped after {}", text::duration(timeout)),
        };
        let cut = if cut > 0 {
            format!("[{cut} lines cut]\n")
        } else {
            String::new()
        };
        Ok(format!(
            "{head}{cut}{}[{end}]",
            tail.into_iter().collect::<String>()
        ))
    }

    /// An answer that is too long keeps its start and its end. The whole is parked, where the agent
    /// can `peek`.
    fn fit(&self, answer: String, room: usize) -> String {
        if answer.len() <= room {
            return answer;
        }
        let name = format!("output-{}", &Digest::of(&answer).short()[..6]);
        let parked = self.file_verbs.brief.verbs.contains(&Verb::Peek).then(|| {
            self.file_verbs
                .stash
                .park(&name, &self.file_verbs.secrets.redact(&answer))
                .ok()
        });
        let head = answer.floor_char_boundary(room / 2);
        let tail = answer.ceil_char_boundary(answer.len() - room / 3);
        format!(
            "{}\n[{} bytes cut. {}]\n{}",
            &answer[..head],
            tail - head,
            parked.flatten().unwrap_or_default(),
            &answer[tail..]
        )
    }
}
