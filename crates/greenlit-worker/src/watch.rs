//! Following an agent CLI through one turn: its output, its transcript and its copy of a login.

use greenlit_core::event::TurnEnd;
use greenlit_core::money::{Price, Spend};
use greenlit_core::secrets::Secrets;
use greenlit_core::text;
use greenlit_sandbox::{End, Stream};
use serde_json::Value;

use crate::cli::Session;
use crate::login::Loan;
use crate::transcript::Transcripts;
use crate::{LONGEST_ANSWER, Progress, Turn, TurnReport, gave_up};

/// Everything that is kept up to date while the CLI runs.
pub(crate) struct Watch<'a> {
    turn: &'a Turn<'a>,
    pub session: Box<dyn Session>,
    price: Option<Price>,
    transcripts: Transcripts,
    loan: Option<Loan>,
    pub secrets: Secrets,
    pub refreshed: Vec<String>,
    shown: Option<Spend>,
    /// The end of what it printed beside its events, which is all there is to go on when it stops without a result.
    pub complaint: String,
}

impl<'a> Watch<'a> {
    pub fn new(
        turn: &'a Turn<'a>,
        session: Box<dyn Session>,
        price: Option<Price>,
        transcripts: Transcripts,
        loan: Option<Loan>,
        secrets: Secrets,
    ) -> Self {
        Self {
            turn,
            session,
            price,
            transcripts,
            loan,
            secrets,
            refreshed: Vec::new(),
            shown: None,
            complaint: String::new(),
        }
    }

    /// Says whether it was an event.
    pub fn line(&mut self, stream: Stream, line: &[u8]) -> bool {
        let event = (stream == Stream::Stdout)
            .then(|| serde_json::from_slice(line).ok())
            .flatten()
            .filter(Value::is_object);
        let mut lines = Vec::new();
        if let Some(event) = &event {
            lines = self.session.event(event);
        } else {
            let line = String::from_utf8_lossy(line);
            lines.extend(match stream {
                Stream::Stdout => self.session.text(&line).then(|| line.to_string()),
                Stream::Stderr => self.session.remark(&line),
            });
            self.complaint += &text::one_line(&line, 300);
            self.complaint.push(' ');
            self.complaint.drain(
                ..self
                    .complaint
                    .floor_char_boundary(self.complaint.len().saturating_sub(600)),
            );
        }
        self.pass_throttling_on();
        if !lines.is_empty() {
            // First, so that a token from a refresh a moment ago is already known as a secret.
            self.poll();
        }
        lines.iter().for_each(|line| self.show(line));
        event.is_some()
    }

    fn pass_throttling_on(&mut self) {
        if let Some(wait) = self.session.take_throttling() {
            (self.turn.progress)(Progress::Throttled(wait));
        }
    }

    pub fn poll(&mut self) {
        /// Far more than honest refreshes make; each one enlarges the matcher.
        const MOST_REFRESHED: usize = 300;
        if let Some(change) = self.loan.as_mut().and_then(Loan::collect) {
            if self.refreshed.len() < MOST_REFRESHED {
                self.secrets = self.secrets.with(change.secrets.clone());
                self.refreshed.extend(change.secrets);
            }
            if let Err(kept) = change.saved {
                self.show(&kept.to_string());
            }
        }
        self.transcripts.poll(|record| self.session.record(record));
        self.pass_throttling_on();
        let spend = self.spend();
        if spend.tokens != Spend::NOTHING.tokens && self.shown.replace(spend) != Some(spend) {
            (self.turn.progress)(Progress::Spent(spend));
        }
    }

    pub fn spend(&self) -> Spend {
        self.session.spend(self.price)
    }

    pub fn show(&self, line: &str) {
        let workspace = format!("{}/", self.turn.launch.cwd.display());
        // Redacted before it is cut, so that no cut leaves part of a secret unrecognised.
        let line = text::one_line(&self.secrets.redact(line).replace(&workspace, ""), 200);
        if !line.is_empty() {
            (self.turn.progress)(Progress::Text(line));
        }
    }

    pub fn report(mut self, program: &str, ended: Result<End, TurnEnd>) -> TurnReport {
        if ended == Ok(End::Exited(0)) {
            self.session.exited();
        }
        let said = self.secrets.redact(self.session.said());
        let tidy = |reason: &str| text::one_line(&self.secrets.redact(reason), 1000);
        // A CLI that is cut off may still print a result, which leaves out the call that was under
        // way.
        let spend = self.spend();
        let spend = Spend {
            exact: spend.exact && ended.is_ok(),
            ..spend
        };
        let end = match (self.session.end(), ended) {
            (_, Err(end)) => end,
            (Some(TurnEnd::Finished), _) => gave_up(&said).unwrap_or(TurnEnd::Finished),
            (Some(TurnEnd::Failed { reason }), _) => TurnEnd::Failed {
                reason: tidy(&reason),
            },
            (Some(TurnEnd::Throttled { reason, until }), _) => TurnEnd::Throttled {
                reason: tidy(&reason),
                until,
            },
            (Some(end), _) => end,
            (None, Ok(end)) => {
                let how = match end {
                    End::Exited(status) => format!("exited with status {status}"),
                    End::Signalled(signal) => format!("was killed by signal {signal}"),
                    _ => "was stopped".to_owned(),
                };
                TurnEnd::Failed {
                    reason: tidy(&format!(
                        "`{program}` {how} and gave no result. {}",
                        self.complaint
                    )),
                }
            }
        };
        TurnReport {
            end,
            spend,
            said: text::clip(&said, LONGEST_ANSWER),
        }
    }
}
